// A reply in each of its forms, with the passages that it cites.

import { caption, count, el, passage, wrapped } from "./dom.js";
import { openDocument } from "./viewer.js";

const FENCE = /^\s*(```|~~~).*\n|\n\s*(```|~~~)\s*$/g;

export function shown(reply) {
  const readAs = reply.read_as && el("p.quiet", `Read as: ${reply.read_as}`);
  if (reply.reply === null) {
    const why = reply.notice
      ? el("p.notice", reply.notice)
      : [el("p.answer.declined", "The documents don’t say."), el("p.quiet", "These passages are the nearest.")];
    return [readAs, why, reply.nearest.map((near) => folded(near, near.text, passage(near.text, {})))];
  }
  if (reply.form === "phrase") {
    const quote = (text) => el("mark", wrapped(text, reply.answer, (part) => el("b", part)));
    const sources = reply.sources.map((s) => cited(passage(s.passage, s, s.quote, quote), s));
    return [readAs, el("p.answer", reply.answer), byline(reply), sources];
  }
  // Sources are numbered as the reader meets them.
  const order = [...new Set(reply.parts.flatMap((part) => part.sources))];
  const parts = reply.parts.flatMap((part, index) => {
    if (["code", "table"].includes(reply.parts[index - 1]?.layout)) {
      part = { ...part, text: part.text.replace(/^\n+/, "") }; // a block ends its own line
    }
    const later = reply.parts[index + 1]?.sources ?? [];
    const ended = part.sources.filter((n) => reply.form === "written" || !later.includes(n));
    return laidOut(part, ended.map((n) => el("sup", String(order.indexOf(n) + 1))));
  });
  const sources = order.map((n, index) => {
    const source = reply.sources[n];
    return folded(source, source.quote, passage(source.passage, {}, source.quote), `${index + 1}. `);
  });
  const notes = [
    ...reply.unanswered.map((question) => `The documents don’t say: ${question}`),
    reply.withheld > 0 &&
      `Left out: ${count(reply.withheld, "sentence")} of the teacher’s that the passages do not bear out.`,
  ].map((note) => note && el("p.notice", note));
  return [readAs, el("div.answer.reply", parts), notes, byline(reply), el("div.sources", sources)];
}

/** The sentences of a reply that is still being written, or was stopped. */
export const unfinished = (sentences) => el("div.reply", sentences.map((one) => laidOut(one, [])));

function laidOut({ text, layout }, marks) {
  if (layout === "prose") return [el("span", text), ...marks];
  if (layout === "heading") return [el("b", text), ...marks];
  const code = el("code", text.replace(FENCE, "").replace(/^\n+/, ""));
  return [el("div.code", el("pre", code, marks), copyButton(code))];
}

function copyButton(code) {
  const copy = el("button", { type: "button" }, "Copy");
  copy.onclick = async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      copy.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code); // without TLS, a page has no `navigator.clipboard`
      copy.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
  };
  copy.onblur = () => (copy.textContent = "Copy");
  return copy;
}

function folded(source, text, figure, number = "") {
  const summary = el("summary", number, caption(source), el("span.excerpt", text));
  return el("details", summary, cited(figure, source));
}

function cited(figure, source) {
  const label = source.page ? `Open page ${source.page}` : "Open the document";
  figure.append(el("button.link", { type: "button", onclick: () => openDocument(source) }, label));
  return figure;
}

function byline({ answered_by: who, form, confidence, escalated, seconds, version }) {
  const time = el("span", `${seconds.toFixed(1)} s`);
  if (form !== "phrase") {
    const badge =
      form === "written"
        ? el("span.badge.teacher", "Written by the teacher")
        : el("span.badge.student", "Quoted from the documents");
    return el("p.byline", badge, time, confidence < 0.5 && el("span", "They may not answer this"));
  }
  const meter = { value: confidence, low: 0.5, high: 0.7, optimum: 1, ariaLabel: "Confidence" };
  const student = version === "starter" ? "Starter" : "Student";
  return el(
    "p.byline",
    el(`span.badge.${who}`, who === "teacher" ? "Teacher" : student),
    el("span", el("meter", meter), `${Math.round(100 * confidence)}% sure`),
    time,
    escalated && who === "student" && el("span", "The teacher was less sure"),
  );
}
