"""Small tasks with rare rewards, in the manner of users' own environments, for judging the default settings.

`tuning` holds twelve to tune on. `unseen` holds six more, which are neither read nor run until the tuning is over.
Each class takes no arguments and ends its own episodes: `--env benchmarks.tasks.tuning:Forklift`. One that reports no
`is_success` has a `solved_return`, which is for scoring only.

They were written by a language model, not collected from users. A task is never edited once it is committed, so that
results stay comparable and no task bends to suit a method.
"""
