"""The meaning of each figure of a duel."""

from fairtrial.instruments import contexts


def _contrast(prefix: str, word: str, meaning: str) -> dict[str, str]:
    return {
        f"{prefix}.{word}": meaning,
        f"{prefix}.se": f"That {word}'s standard error.",
        f"{prefix}.z": f"That {word} over its standard error.",
        f"{prefix}.n": f"The turns that this {word} is over.",
    }


GLOSSARY = {
    "SET.ARM.reason": "The mean score of the arm's valid turns. With `_low` and `_high`, its interval.",
    "SET.ARM.reason_plain": "The same at tau 0, the plain mean, whatever the study's tau.",
    "SET.ARM.reason_tempered": "The same at the study's tau, or at 0.03 where that is 0.",
    "SET.ARM.regime_gap": "`reason_tempered` less `reason_plain`.",
    "SET.ARM.median_thought_chars": "The median length of the stripped thought over (turn, reference) pairs.",
    "SET.ARM.b_rate": "The share of pairs whose thought lifts its own action by `b_threshold`, with no leak.",
    "SET.ARM.leak_rate": "The share of pairs whose thought spells out its command.",
    "SET.ARM.eta": "The mean of a thought's lift over that of the reference's own. It decides nothing.",
    "SET.ARM.median_eta": "The median of the same.",
    "SET.ARM.command_match": "The share of valid turns whose command equals a reference's.",
    "SET.ARM.first_word_match": "The share whose command starts with the same word as a reference's.",
    "SET.ARM.group.SLUG.reason": "`reason` within one group.",
    "SET.ARM.valid_turns": "Turns that have a score.",
    "SET.ARM.invalid_turns": "Turns that have none.",
    "SET.ARM.invalid_rate": "Their share. Above `duel.max_invalid`, the arm's scores and duels are void.",
    "SET.ARM.invalid.no_action": "Turns whose reply has no closed fence, or that an artifact marks invalid.",
    "SET.ARM.invalid.cut_off": "Turns whose reply ran out of tokens or time before it closed a fence.",
    "SET.ARM.invalid.window": "Turns whose rollout overflows a window.",
    "SET.ARM.invalid.markers": "Turns whose rollout holds one of the teacher's turn markers.",
    "SET.ARM.invalid.no_reference": "Turns on which every reference was dropped.",
    "SET.ARM.invalid.absent": "Turns for which a recorded arm has no row.",
    "SET.teacher.references": "References that were kept.",
    "SET.teacher.dropped": "References that had no action, or that the teacher could not read.",
    "SET.teacher.turns_left_out": "Turns past a window, which `duel.past_window` leaves out.",
    "SET.A_vs_B.crowned": "Whether the margin is strictly above the bar, and A passes both gates.",
    "SET.A_vs_B.margin": (
        "A's score less B's, on turns valid for both. With `_low` and `_high`, its interval by transcript."
    ),
    "SET.A_vs_B.se": "The margin's standard error as the rule has it: each turn is a unit, at ddof 1.",
    "SET.A_vs_B.z": "The margin over `se`.",
    "SET.A_vs_B.n": "Turns valid for both arms.",
    "SET.A_vs_B.bar": "The larger of `k_sigma` × `se` and `min_margin`.",
    "SET.A_vs_B.se_clustered": "The margin's standard error with each transcript as a unit.",
    "SET.A_vs_B.transcripts": "How many transcripts those turns are from.",
    "SET.A_vs_B.p": "The margin's two-sided p, by flipping each transcript's sign. The crown ignores it.",
    "SET.A_vs_B.p_holm": "That p, adjusted by Holm's method over every set and pair.",
    "SET.A_vs_B.turns_won": "Turns on which A scores above B.",
    "SET.A_vs_B.turns_lost": "Turns on which A scores below B.",
    "SET.A_vs_B.median_diff": "The median of the differences.",
    "SET.A_vs_B.turns_needed": "The turns at which |z| would pass 2, at this margin and spread.",
    "SET.A_vs_B.margin_plain": "The margin at tau 0.",
    "SET.A_vs_B.margin_tempered": "The margin at the study's tau, or at 0.03 where that is 0.",
    "SET.A_vs_B.regime_gap": "`margin_tempered` less `margin_plain`.",
    "SET.A_vs_B.matched.margin": "The margin on turns where A's command equals a reference's.",
    "SET.A_vs_B.matched.n": "How many there are.",
    "SET.A_vs_B.unmatched.margin": "The margin on the other turns.",
    "SET.A_vs_B.unmatched.n": "How many there are.",
    **_contrast("SET.A_vs_B.group.SLUG", "margin", "The margin within one group."),
    "SET.ARM.cue_rate": "Of the arm's thoughts that the teacher read, the share that end with its closing phrase.",
    "SET.ARM.cue.CUE.reason": "`reason` with that phrase replaced by a cue. The cue `none` only strips it.",
    **_contrast(
        "SET.ARM.cue.CUE", "effect", "The score under the cue less the score as written, paired by turn."
    ),
    "SET.ARM.cue.CUE.gain": "The score under the cue less the score with none.",
    "SET.ARM.cue.CUE.gain_se": "The gain's standard error.",
    **_contrast("SET.A_vs_B.cue.CUE", "margin", "The margin when both arms close with this cue."),
    "SET.ARM.placebo.reason": "`reason` with each thought taken from another turn.",
    **_contrast("SET.ARM.placebo", "effect", "That score less the score as written, paired by turn."),
    **_contrast(
        "SET.A_vs_B.placebo", "margin", "The margin that survives when both arms' thoughts are moved."
    ),
    "SET.teacher.reason": "The score of each reference's thought on the other references: leave-one-out.",
    "SET.teacher.reason_plain": "The same at tau 0.",
    "SET.teacher.best": "The same, by each thought's best lift alone.",
    "SET.teacher.reason_full_k": "The score on all references, its own included. It is inflated.",
    "SET.teacher.inflation": "`reason_full_k` less `reason`.",
    "SET.ARM.left_out.reason": "The arm's score on the same references as the teacher's leave-one-out.",
    "SET.ARM.left_out.reason_plain": "The same at tau 0.",
    "SET.ARM.left_out.best": "The same, by the best lift alone.",
    **_contrast(
        "SET.teacher_vs_ARM",
        "margin",
        "The teacher's leave-one-out score less the arm's, on the same references.",
    ),
    "SET.ARM.echo.passed": "Whether the bias's interval lies inside the bound, so that values may be mixed.",
    "SET.ARM.echo.bias": (
        "The mean of this teacher's lp(y|z) less the recorded one. With `_low` and `_high`, its 90% interval."
    ),
    "SET.ARM.echo.se": "The bias's standard error.",
    "SET.ARM.echo.mean_abs": "The mean absolute difference.",
    "SET.ARM.echo.n": "Turns that were recomputed.",
    **contexts.GLOSSARY,
}
