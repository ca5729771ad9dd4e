import pytest
import torch

from fairtrial.errors import Stopped
from fairtrial.models.local.engine.work import Read, Sample
from tests.models.local.engine.tiny import (
    KINDS,
    assert_greedy,
    forking_reads,
    greedy_samples,
    largest_gap,
    never,
    open_engine,
    plain_model,
    plain_scores,
    save_adapter,
    tokens,
)

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
MAIN = ["llama", "qwen3", "qwen3_moe", "gemma2", "gpt2", "qwen3_5_text"]


@pytest.mark.parametrize("kind", KINDS)
def test_float32_matches_plain_passes_on_the_cpu(tiny, kind):
    engine, model = open_engine(tiny(kind), device="cuda"), plain_model(tiny(kind))
    reads, samples = forking_reads(), greedy_samples()
    assert largest_gap(engine.score(reads, 9), plain_scores(model, reads)) < 1e-4
    assert_greedy(model, samples, engine.generate(samples, 9, [], never))
    assert engine.use(None)["path"] == open_engine(tiny(kind)).use(None)["path"]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("kind", MAIN)
def test_half_precision_with_an_adapter_is_close_and_repeats_its_bits(tiny, tmp_path, kind, dtype):
    adapter, reads = save_adapter(tiny(kind), tmp_path), forking_reads()
    reads.append(Read([*reads[0].context, *tokens(900, 4)], [[5, 6]]))
    samples = [Sample(read.context, seed, 0.8, 6) for seed, read in enumerate(reads)]
    fresh, used = (open_engine(tiny(kind), first, "cuda", dtype) for first in (adapter, None))
    used.score(reads[::-1], 9)
    assert used.use(adapter)["path"] == open_engine(tiny(kind)).use(None)["path"]
    assert used.generate(samples, 9, [], never) == fresh.generate(samples, 9, [], never)
    assert used.score(reads, 9) == fresh.score(reads, 9)
    assert largest_gap(used.score(reads, 9), plain_scores(plain_model(tiny(kind), adapter), reads)) < 0.5


@pytest.mark.parametrize("device", ["cuda", "auto"])
def test_the_weights_are_on_the_card(tiny, device):
    engine = open_engine(tiny("llama"), device=device)
    receipt = engine.use(None)
    assert receipt["device"].startswith("cuda:0") and receipt["checks"][-1]["name"] == "GPU memory growth"
    assert engine.totals()["peak_gpu_bytes"] > 0


def test_a_full_card_is_a_stop_after_which_the_bits_are_the_same(tiny):
    engine, reads = open_engine(tiny("llama"), device="cuda"), [Read(tokens(60_000, 0), [[5]])]
    torch.cuda.empty_cache()
    ballast = torch.empty(torch.cuda.mem_get_info()[0] - 2**26, dtype=torch.uint8, device="cuda")
    with pytest.raises(Stopped, match="Memory ran out while scoring"):
        engine.score(reads, 9)
    del ballast
    after, chunk = engine.score(reads, 9), engine.use(None)["chunk"]
    fresh = open_engine(tiny("llama"), device="cuda")
    assert (after, chunk) == (fresh.score(reads, 9), fresh.use(None)["chunk"])
    torch.cuda.empty_cache()
