"""The reference experiment with an outside model's probabilities in the teacher's place."""

from pathlib import Path

from mnist_core.data import NO_LABEL, Data, Split
from mnist_core.reference import ReferenceResults, score_nets, train_students
from mnist_core.report import Outcome, Results, Run
from mnist_core.soft_labels import read_soft_labels
from mnist_core.training import percent_right


def run_experiment(data: Data, run: Run, soft_labels: Path) -> Results:
    logits = read_soft_labels(soft_labels, data)
    labelled = bool((data.train.labels != NO_LABEL).all())
    split = data.train if labelled else Split(data.train.images, logits.argmax(dim=1))
    test = data.test
    if run.scored_on == "validation":
        kept, held = split.hold_out_rows()
        split, test, logits = split[kept], split[held], logits[kept]
    agreement = percent_right(logits, split.labels)

    def run_seed(seed: int) -> Outcome:
        outcome = score_nets(train_students(split, logits, run.settings, seed), test)
        if not labelled:
            outcome.notes.append(
                "The training images have no labels, so each one's likeliest class stands in."
            )
        elif agreement < outcome.accuracies["student_normal"]:
            outcome.notes.append(
                f"The outside model gets {agreement:.2f}% of the training labels right, which is "
                "worse than the plain student. Check the order of the file's rows and columns."
            )
        return outcome

    return ReferenceResults(run).collect(run_seed)
