"""What a user could pick with no training: a span extractor, on the passages that we retrieve."""

from collections.abc import Sequence

from kb_distill.answering.evidence import Search
from kb_distill.core.policy import POLICY
from kb_distill.retrieval.search import Hit

EXTRACTIVE = "deepset/roberta-base-squad2"
_LONGEST = 30  # tokens of an answer


def extractive_answers(search: Search, questions: Sequence[str]) -> list[str]:
    """As for our readers, a span's log-probability is lowered by its passage's distance behind."""
    import torch
    from transformers import AutoModelForQuestionAnswering, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(EXTRACTIVE)
    model = AutoModelForQuestionAnswering.from_pretrained(EXTRACTIVE)

    @torch.inference_mode()
    def best_span(question: str, hit: Hit) -> tuple[float, str]:
        passage = hit.chunk.text
        inputs = tokenizer(question, passage, truncation="only_second", return_tensors="pt")
        output = model(inputs["input_ids"])
        outside = torch.tensor([part != 1 for part in inputs.sequence_ids()])
        starts, ends = (
            logits[0].masked_fill(outside, -torch.inf).log_softmax(0)
            for logits in (output.start_logits, output.end_logits)
        )
        odds = (starts[:, None] + ends).exp().triu().tril(_LONGEST)
        first, last = divmod(int(odds.argmax()), len(odds))
        text = passage[inputs.token_to_chars(first).start : inputs.token_to_chars(last).end]
        return float(odds.max().log()) + hit.score / 2, text

    def answer(question: str) -> str:
        hits = search(question, POLICY.passages)
        return max(best_span(question, hit) for hit in hits if hits[0].score - hit.score <= 3)[1]

    return list(map(answer, questions))
