// The Review view: people's corrections, the pairs that the teacher doubted most, and the
// questions that it had to answer.

import { call } from "./api.js";
import { button, byId, count, el, fill, passage, problemLine } from "./dom.js";

export async function showReview() {
  const { corrections, pairs, asked, unreviewed } = await call("admin/review");
  const left = { corrections: corrections.length + asked.length, pairs: unreviewed };
  const progress = el("p.quiet");

  function update() {
    const waiting = `${count(left.corrections, "question")} and ${count(left.pairs, "pair")}`;
    progress.textContent = `${waiting} to go, worst first. The next ingest obeys your verdicts.`;
  }

  function card(kind, item, answer, ...labels) {
    const problem = problemLine();
    const field = (value) => el("textarea", { value, rows: 1, maxLength: 1000 });
    const fields = { question: field(item.question), answer: field(answer) };

    async function judge(verdict) {
      const texts = { question: fields.question.value, answer: fields.answer.value };
      await call(`admin/${kind}/${item.id}`, { verdict, ...texts });
      const next = element.nextElementSibling;
      element.remove();
      left[kind] -= 1;
      update();
      next?.querySelector(".primary").focus({ preventScroll: true });
      if (!byId("review").querySelector("article")) await showReview();
    }

    const accept = button("button.primary", "Accept", problem, () => judge("accept"));
    const reject = button("button", "Reject", problem, () => judge("reject"));
    const element = el(
      "article.card",
      { oninput: () => (accept.textContent = "Save and accept") },
      el("p.byline", labels),
      el("label", "Question", fields.question),
      el("label", "Answer", fields.answer),
      item.passage && passage(item.passage, item, answer),
      el("div.bar", accept, reject),
      problem,
    );
    return element;
  }

  const correction = (item) => {
    const given = item.answer === null ? "It was declined" : `It was answered: ${item.answer}`;
    const badge = el("span.badge.teacher", "Correction");
    return card("corrections", item, item.correction, badge, el("span", given));
  };
  const question = (item) =>
    card("corrections", item, item.answer, el("span.badge.teacher", "Asked, and left to the teacher"));
  const pair = (item) => {
    const doubt = item.doubt !== null && `The teacher’s doubt: ${Math.round(100 * item.doubt)}%`;
    const badge = el("span.badge.student", `Pair ${item.id}`);
    return card("pairs", item, item.answer, badge, doubt && el("span", doubt));
  };
  update();
  const cards = [...corrections.map(correction), ...pairs.map(pair), ...asked.map(question)];
  const body = cards.length ? [progress, cards] : el("p.quiet", "Nothing is waiting for review.");
  fill(byId("review"), el("h1", "Review"), body);
}
