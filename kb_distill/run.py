"""What the stages of one ingest share."""

from dataclasses import dataclass

from kb_distill.answering.evidence import Search
from kb_distill.evaluation.held_out import masked_search
from kb_distill.material import Material
from kb_distill.models.hub import ModelRef
from kb_distill.plan import Plan
from kb_distill.prompting import Prompts
from kb_distill.retrieval.search import Retriever
from kb_distill.settings import Settings
from kb_distill.store import Store


@dataclass
class Run:
    """What the stages share."""

    store: Store
    settings: Settings
    prompts: Prompts
    material: Material
    teachers: list[ModelRef]
    student: ModelRef
    plan: Plan
    retriever: Retriever

    @property
    def search(self) -> Search:
        return masked_search(self.retriever, self.material)
