import pytest
import torch
from scipy.stats import chisquare

from fairtrial.models.local.engine.sampling import draw
from fairtrial.models.local.engine.work import Sample
from tests.models.local.engine.tiny import assert_greedy, never, open_engine, plain_model, tokens


@pytest.fixture(scope="module", params=["llama", "lfm2"])
def engine(tiny, request):
    return open_engine(tiny(request.param))


def test_draws_follow_the_whole_tempered_distribution():
    logits, count = torch.linspace(0, 2, 200), 20_000
    drawn = draw(logits.expand(count, -1), [0.7] * count, [torch.Generator().manual_seed(0)] * count)
    seen = torch.tensor(drawn).bincount(minlength=200)
    assert seen.all(), "a hidden top-k would leave the tail empty"
    assert chisquare(seen, (logits.double() / 0.7).softmax(0) * count).pvalue > 0.01


def test_a_reply_depends_on_its_seed_and_not_on_its_neighbours(engine):
    samples = [Sample(tokens(10 + seed // 3, 0), seed, 1.0, 5 + seed) for seed in range(6)]
    together = engine.generate(samples, 4, [], never)
    assert together == [engine.generate([sample], 0, [], never)[0] for sample in samples]
    assert len({tuple(reply[:5]) for reply in together}) == len(samples)


def test_replies_end_at_an_end_token_or_when_told(engine):
    samples = [Sample(tokens(10, 0), seed, 1.0, 8) for seed in range(3)]
    free = engine.generate(samples, 0, [], never)
    end = next(token for token in free[0][1:] if token not in free[1] + free[2])
    stopped = engine.generate(samples, 0, [end], lambda index, reply: index == 1 and len(reply) == 3)
    assert stopped == [free[0][: free[0].index(end) + 1], free[1][:3], free[2]]


def test_samples_of_one_prompt_share_its_prefill(engine):
    before = engine.totals()["tokens_computed"]
    engine.generate([Sample(tokens(50, 9), seed, 1.0, 4) for seed in range(3)], 0, [], never)
    assert engine.totals()["tokens_computed"] - before == 50 + 3 * 3


def test_nothing_asked_gives_nothing(engine):
    assert engine.generate([], 5, [], never) == engine.score([], 5) == []
    assert engine.generate([Sample([4], 0, 1.0, 0)], 0, [], never) == [[]]


def test_a_long_reply_outgrows_its_first_slots(tiny):
    sample = Sample(tokens(5, 0), 0, 0, 262)
    [reply] = open_engine(tiny("llama")).generate([sample], 2, [], never)
    assert_greedy(plain_model(tiny("llama")), [Sample([*sample.ids, *reply[:254]], 0, 0, 8)], [reply[254:]])
