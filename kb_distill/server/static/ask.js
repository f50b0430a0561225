// The Ask view: a conversation, with each answer's passage. It lasts as long as the tab.

import { call, streamed, user } from "./api.js";
import { button, byId, count, el, fill, problemLine } from "./dom.js";
import { shown, unfinished } from "./reply.js";

const TURNS = 6; // that the server looks back on
const KEPT = 50; // over a reload
const running = new Set();
let turns = null;
let logging = false;

export function showAsk(about) {
  logging = about.logging;
  const more = about.documents - about.names.length;
  byId("holdings").textContent = about.documents
    ? `Answers come from ${about.names.join(", ")}${more ? ` and ${count(more, "other")}` : ""}.`
    : "There are no documents yet. An admin can add some under Documents.";
  byId("privacy").textContent = logging
    ? "Questions are logged, with personal data masked."
    : "Questions are not logged.";
  const example = (text) => el("button", { type: "button", onclick: () => ask(text) }, text);
  fill(byId("examples"), about.examples.map(example));
  if (!turns) {
    turns = JSON.parse(sessionStorage.getItem("turns")) ?? [];
    for (const turn of turns) settle(turn, add(turn));
    byId("turns").lastChild?.scrollIntoView();
  }
  update();
  byId("question").focus();
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  const question = byId("question").value.trim();
  byId("question").value = "";
  if (question) ask(question);
};

byId("stop").onclick = () => {
  for (const request of running) request.abort();
  byId("question").focus();
};

byId("clear").onclick = () => {
  turns = [];
  fill(byId("turns"));
  update();
  byId("stop").click();
};

function update() {
  if (!running.size && document.activeElement === byId("stop")) byId("question").focus();
  byId("welcome").hidden = turns.length > 0;
  byId("clear").hidden = !turns.length;
  byId("stop").hidden = !running.size;
  try {
    sessionStorage.setItem("turns", JSON.stringify(turns.slice(-KEPT)));
  } catch {
    sessionStorage.removeItem("turns"); // full: an older conversation would mislead
  }
}

function add(turn) {
  const card = el("div.card");
  byId("turns").append(el("article", el("h2.asked", turn.question), card));
  return card;
}

function ask(question) {
  const turn = { question, written: byId("written").checked, sentences: [] };
  turns.push(turn);
  send(turn, add(turn));
}

async function send(turn, card) {
  const { question, written } = turn;
  const history = turns
    .slice(0, turns.indexOf(turn))
    .slice(-TURNS)
    .map(({ question, reply }) => ({ question: reply?.read_as ?? question, answer: reply?.answer }));
  const request = new AbortController();
  running.add(request);
  Object.assign(turn, { sentences: [], error: null });
  fill(card, el("p.waiting", "Reading the documents"));
  update();
  byId("question").focus();
  card.parentNode.scrollIntoView();

  function grow(sentence) {
    turn.sentences.push(sentence);
    fill(card, unfinished(turn.sentences), el("p.waiting", "Writing"));
  }
  try {
    const body = { question, history, written, user: user() };
    Object.assign(turn, { reply: await streamed("ask", body, grow, request.signal), sentences: [] });
  } catch (error) {
    if (!request.signal.aborted) Object.assign(turn, { error: error.message, sentences: [] });
  }
  running.delete(request);
  settle(turn, card);
  update();
  card.parentNode.scrollIntoView();
}

function settle(turn, card) {
  if (turn.reply) return fill(card, shown(turn.reply), !turn.reply.notice && feedback(turn));
  fill(
    card,
    turn.sentences.length > 0 && unfinished(turn.sentences),
    turn.error ? el("p.problem", turn.error) : el("p.quiet", "Stopped."),
    el("button", { onclick: () => send(turn, card) }, "Try again"),
  );
}

function feedback(turn) {
  if (!logging) return null;
  const problem = problemLine();
  const label = el("span.quiet", { role: "status" });
  const hint = "The right answer, in the documents’ words";
  const input = el("input", { placeholder: hint, ariaLabel: "Correction", maxLength: 1000 });

  function draw() {
    thumbs.forEach((thumb, index) => (thumb.ariaPressed = String(turn.helpful === !index)));
    label.textContent = turn.helpful === undefined ? "Was this right?" : "Thank you.";
    if (turn.correction) label.append(` An admin will review your correction: ${turn.correction}`);
  }

  async function rate(helpful, text) {
    await call("feedback", { id: turn.reply.id, helpful, correction: text });
    Object.assign(turn, { helpful, correction: helpful ? "" : (text ?? turn.correction) });
    input.value = turn.correction ?? "";
    correction.hidden = helpful || Boolean(text);
    (correction.hidden ? thumbs[helpful ? 0 : 1] : input).focus();
    draw();
    update();
  }

  const send = button("button", "Send", problem, () =>
    input.value.trim() ? rate(false, input.value.trim()) : input.focus(),
  );
  input.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) send.click();
  };
  const correction = el("div.bar", { hidden: true }, input, send);
  const thumbs = [true, false].map((helpful) => {
    const thumb = button(`button.thumb.${helpful ? "up" : "down"}`, "", problem, () => rate(helpful));
    const name = helpful ? "Thumbs up" : "Thumbs down";
    return Object.assign(thumb, { ariaLabel: name, title: name });
  });
  draw();
  return el("div.feedback", el("div.bar", thumbs, label), correction, problem);
}
