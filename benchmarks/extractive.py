"""What a user could pick with no training: a span extractor, on the passages that we retrieve."""

from typing import Any

from figures import Records, percent

from kb_distill.evaluation.measures import best_f1

EXTRACTIVE = "distilbert/distilbert-base-cased-distilled-squad"
_LONGEST = 30  # tokens of an answer


def extractive_f1(questions: Records, searches: Records) -> float | None:
    """As for our readers, a span's log-probability is lowered by its passage's distance behind."""
    import torch
    from transformers import AutoModelForQuestionAnswering, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(EXTRACTIVE)
    model = AutoModelForQuestionAnswering.from_pretrained(EXTRACTIVE)

    @torch.inference_mode()
    def best_span(question: str, hit: dict[str, Any]) -> tuple[float, str]:
        inputs = tokenizer(question, hit["text"], truncation="only_second", return_tensors="pt")
        output = model(inputs["input_ids"])
        outside = torch.tensor([part != 1 for part in inputs.sequence_ids()])
        starts, ends = (
            logits[0].masked_fill(outside, -torch.inf).log_softmax(0)
            for logits in (output.start_logits, output.end_logits)
        )
        odds = (starts[:, None] + ends).exp().triu().tril(_LONGEST)
        first, last = divmod(int(odds.argmax()), len(odds))
        text = hit["text"][inputs.token_to_chars(first).start : inputs.token_to_chars(last).end]
        return float(odds.max().log()) + hit["score"] / 2, text

    scores = []
    for question, search in zip(questions, searches, strict=True):
        near = [hit for hit in search["hits"] if search["hits"][0]["score"] - hit["score"] <= 3]
        _, answer = max(best_span(question["question"], hit) for hit in near)
        scores.append(best_f1(answer, question["answers"]))
    return percent(scores)
