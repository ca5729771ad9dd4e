title: Shuffles, a sample, a sealed set, a record, a dry run, an amendment and a note
instrument: choice
seed: 1
arms:
  today: {python: "rules.py:AlwaysBilling"}
  keywords: {python: "rules.py:Keywords", files: [keywords.json]}
  published: {recorded: {correct: 20, n: 36}, sets: [test]}
control: today
sets:
  test:
    file: messages.csv
    fields: {input: text, answer: team, group: team}
    sample: 24
    orders: {shuffles: 2}
    inert: [account]
    baseline: today
    repeat: true
  held:
    file: sealed/held.csv
    sealed: true
    held_out_for: test
    fields: {input: text, answer: team}
    options: [billing, delivery, account]
claims:
  helps: {when: test.keywords_vs_today.diff_low > 0}
