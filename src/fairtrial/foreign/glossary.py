"""The meaning of each figure that `compare` gives for logs and tables. ARM is `a` or `b`."""

GLOSSARY = {
    "data.ARM.n": "Items that have a score. An item's epochs count once.",
    "data.ARM.unscored": "Items that the file lists without a score. They enter no other figure.",
    "data.ARM.accuracy": "The mean over those items, for scores from 0 to 1 of which more is better."
    " With `_low` and `_high`, its interval.",
    "data.ARM.mean": "The same, for any other scores. With `_low` and `_high`, its interval.",
    "data.ARM.given.correct": "Items scored 1, where every score is 0 or 1.",
    "data.ARM.ece": "Expected calibration error of the top label, in 10 bins. Null without a confidence.",
    "data.ARM.brier": "Squared error, summed over options. Null without a probability for each option.",
    "data.ARM.nll": "The answer's mean negative log-probability. Null without it, or where one is 0.",
    "data.ARM.ties": "Rows in which several options share the highest probability. The first is chosen.",
    "data.ARM.group.SLUG.n": "Scored items in one task of an lm-evaluation-harness group.",
    "data.ARM.group.SLUG.accuracy": "The accuracy on that task. With `_low` and `_high`, its interval.",
    "data.ARM.group.SLUG.mean": "The mean on that task. With `_low` and `_high`, its interval.",
    "data.ARM.unmatched": "Scored items that have no scored partner in the other file.",
    "data.ARM.paired.accuracy": "The accuracy on the paired items alone.",
    "data.ARM.paired.mean": "The mean on the paired items alone.",
    "data.b_vs_a.n": "Items that are paired.",
    "data.b_vs_a.diff": "b's score less a's, on those items. With `_low` and `_high`, its interval.",
    "data.b_vs_a.p": "The two-sided p of that difference.",
    "data.b_vs_a.p_holm": "That p, adjusted over a family of one, and so the same.",
    "data.b_vs_a.wins": "Items on which b's score is better than a's.",
    "data.b_vs_a.losses": "Items on which it is worse.",
    "data.b_vs_a.given.wins": "The wins again, under a choice study's name, where every score is 0 or 1.",
    "data.b_vs_a.given.losses": "Likewise the losses.",
    "data.b_vs_a.given.p": "Likewise the p: exact McNemar, unless items are clustered.",
}
