"""Every number that chooses a phrase, or decides who answers.

A threshold holds only under the policy that it was set with, so each version keeps its own.
`benchmarks/policy.py` fits these. Relevance is on the reranker's scale, and a gap in a hit's score.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    # Which hits are read.
    passages: int = 3
    max_gap: float = 3.0  # behind the best

    # A proposal's weight, in nats for each unit.
    own_log_prob: float = 0.8
    hit_gap: float = -0.5
    sentence_gap: float = -0.3  # in relevance, behind its passage's best sentence
    echo: float = -2.5  # the share of it that is in the question
    not_verbatim: float = -2.0
    not_yes_or_no: float = -3.0  # where one is asked for
    nearness: float = 3.0
    reach: float = 8  # terms from the answer, at which a question's word counts for 1/e
    nearness_of_yes: float = 0.3  # which stands nowhere in the passage
    teachers_say: float = 4.5  # times the student's, when both have proposed

    # The log-odds that the chosen phrase is right.
    mass: float = 0.5  # the logit of its model's probability for it and its like
    agreement: float = 0.15  # the logit of its share of all the weight
    relevance: float = 0.1  # of its sentence
    own_silence: float = 0.0  # the logit of its model's "not in the passage"
    teacher_shift: float = 0.4  # the teacher cannot be calibrated on pairs, which are its own
    shown: float = 0.75  # the confidence from which it is given, in place of an extract

    # Whether the documents answer.
    irrelevant: float = -5.0  # below this relevance no model is asked
    doubtful: float = -1.0  # below this, a passage's sentences are rated too
    sentence_luck: float = 1.0  # what the best of several sentences gains by chance
    # Coverage is relevance, less this for each nat of the student's "not in the passage". Only a
    # student that has learnt from many passages that do not answer deserves a say.
    students_say: float = 0.0
    certain: float = -5.0  # the relevance from which an extract is given without asking it
    uncovered: float = -5.0  # below this coverage a question is declined,
    covered: float = -1.0  # and below this it goes to the teacher
    silence: float = 0.5  # relevance, that each nat of the teacher's "not in the passage" cancels
    most_silence: float = 1.0  # above which it declines a fact, however relevant the passage
    # A model that is asked to write declines more readily than one that is asked for a phrase,
    # and the reranker marks down the symptoms and tasks that need writing.
    writers_allowance: float = 2.5

    # What a unit of an extract gains if the student is sure of it. 0 for one without a marker.
    marks: float = 0.0

    # The log-odds that an extract holds the answer, from its relevance.
    slope: float = 0.2
    intercept: float = 0.3


POLICY = Policy()
