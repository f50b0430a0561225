// The Review view: people's corrections, the pairs that the teacher doubted most, and the
// questions that it had to answer.

import { call } from "./api.js";
import { button, byId, count, el, fill, focus, passage, problemLine, redraw, spend } from "./dom.js";

const TYPING = 400; // milliseconds of quiet, after which an edit's passage is looked for
const drafts = new Map(); // edits that have no verdict yet
let searches = Promise.resolve(); // one at a time, so that people's questions get their turn

export async function showReview() {
  const { corrections, pairs, asked, unreviewed, unsettled } = await call("admin/review");
  const left = { corrections: unsettled, pairs: unreviewed };
  const progress = el("p.quiet", { role: "status" });

  function tally(kind, change) {
    left[kind] += change;
    const waiting = `${count(left.corrections, "question")} and ${count(left.pairs, "pair")}`;
    progress.textContent = `${waiting} to go, worst first. The next ingest obeys your verdicts.`;
  }

  const badge = (kind, text) => el(`span.badge.${kind}`, text);
  const correction = (item) => {
    const given = item.answer === null ? "It was declined" : `It was answered: ${item.answer}`;
    const labels = [badge("teacher", "Correction"), el("span", given)];
    return card("corrections", item, item.correction, labels, tally);
  };
  const question = (item) =>
    card("corrections", item, item.answer, badge("teacher", "Asked, and left to the teacher"), tally);
  const pair = (item) => {
    const doubt = item.doubt !== null && `The teacher’s doubt: ${Math.round(100 * item.doubt)}%`;
    const labels = [badge("student", `Pair ${item.id}`), doubt && el("span", doubt)];
    return card("pairs", item, item.answer, labels, tally);
  };
  tally("pairs", 0);
  const cards = [...corrections.map(correction), ...pairs.map(pair), ...asked.map(question)];
  const problem = problemLine();
  const more = button("button", "Show what still waits", problem, async () => {
    await showReview();
    scrollTo(0, 0);
  });
  const body = cards.length
    ? [progress, cards, el("div.bar", more), problem]
    : el("p.quiet", "Nothing is waiting for review.");
  redraw(byId("review"), el("h1", "Review"), body);
}

/** A judged card keeps its place and size, so that a second press meets no other card. */
function card(kind, item, seen, labels, tally) {
  const key = JSON.stringify([kind, item.id, seen]);
  const draft = drafts.get(key) ?? { question: item.question, answer: seen };
  const problem = problemLine();
  const field = (value) => el("textarea", { value, rows: 1, maxLength: 1000 });
  const fields = { question: field(draft.question), answer: field(draft.answer) };
  const texts = () => ({ question: fields.question.value, answer: fields.answer.value });
  const target = kind === "corrections" && support(texts);
  const outcome = el("span.bar.quiet", { role: "status" });

  function close(closed, ...said) {
    tally(kind, closed ? -1 : 1);
    for (const one of [accept, reject]) spend(one, closed);
    for (const one of Object.values(fields)) one.readOnly = closed;
    element.classList.toggle("judged", closed);
    fill(outcome, ...said);
  }

  async function judge(verdict) {
    const chunk = target ? target.chunk() : undefined;
    if (target && verdict === "accept" && !chunk) {
      await target.find();
      throw new Error(target.why() ?? "Check the passage that it goes on, then accept it.");
    }
    try {
      const { undo } = await call(`admin/${kind}/${item.id}`, { verdict, seen, chunk, ...texts() });
      const back = button("button", "Undo", problem, async () => {
        await call(`admin/undo/${undo}`, {});
        focus(element, { preventScroll: true });
        close(false);
      });
      drafts.delete(key);
      close(true, verdict === "accept" ? "Accepted." : "Rejected.", back);
    } catch (error) {
      if (error.code === "already_judged") close(true);
      if (error.code === "other_passage") await target.find();
      throw error;
    }
  }

  const label = drafts.has(key) ? "Save and accept" : "Accept";
  const accept = button("button.primary", label, problem, () => judge("accept"));
  const reject = button("button", "Reject", problem, () => judge("reject"));
  let typing;
  const element = el(
    "article.card",
    el("p.byline", labels),
    el("label", "Question", fields.question),
    el("label", "Answer", fields.answer),
    target ? target.element : passage(item.passage, item, seen),
    el("div.bar.wrap", accept, reject, outcome),
    problem,
  );
  element.oninput = () => {
    drafts.set(key, texts());
    accept.textContent = "Save and accept";
    clearTimeout(typing);
    if (target) typing = setTimeout(target.find, TYPING);
  };
  if (target) target.find(item.passage);
  return element;
}

/** The passage that a correction would be stored on. Of several, the admin chooses. */
function support(texts) {
  const element = el("div.support", el("p.waiting", "Looking for its passage"));
  let [chunks, why, answered] = [[], null, ""];

  function draw() {
    const other = el("button.link", { type: "button", name: "other" }, "Choose another passage");
    other.onclick = () => {
      chunks.push(chunks.shift());
      draw();
    };
    const [first] = chunks;
    if (!first) return redraw(element, el("p.notice", why), answered && passage(answered, {}));
    const shown = passage(first.text, first, texts().answer);
    redraw(element, el("p.quiet", "It will be stored on this passage:"), shown, chunks.length > 1 && other);
  }

  async function search() {
    if (!element.isConnected) return;
    const preferred = chunks[0]?.text ?? answered;
    try {
      chunks = (await call("admin/support", texts())).chunks;
      chunks.sort((a, b) => (b.text === preferred) - (a.text === preferred));
      why = null;
    } catch (error) {
      [chunks, why] = [[], error.message];
    }
    draw();
  }

  function find(passageThatAnswered = answered) {
    answered = passageThatAnswered;
    return (searches = searches.then(search));
  }

  return { element, find, chunk: () => chunks[0]?.id, why: () => why };
}
