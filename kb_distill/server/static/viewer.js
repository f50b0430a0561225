// A cited document, opened at its page.

import { call } from "./api.js";
import { button, byId, el, fill, problemLine, spend, wrapped } from "./dom.js";

export function openDocument({ doc, page, quote, text }) {
  quote ??= text;
  const dialog = byId("viewer");
  const [problem, place, sheet] = [problemLine(), el("span.quiet"), el("div.sheet", { tabIndex: 0 })];

  async function turnTo(number) {
    const found = await call("document", { doc, page: number, quote });
    page = found.page;
    place.textContent = `${found.paged ? "Page" : "Part"} ${page} of ${found.pages}`;
    spend(previous, page === 1);
    spend(next, page === found.pages);
    const passages = found.passages.map(({ section, text }, index) => [
      section && section !== found.passages[index - 1]?.section && el("h2", section),
      el("blockquote", wrapped(text, quote, (part) => el("mark", part))),
    ]);
    if (found.picture) {
      const { url, quote_at: down } = found.picture;
      const onload = () => (sheet.scrollTop = down * picture.height - sheet.clientHeight / 3);
      const picture = el("img", { src: url, onload, alt: `Page ${page} of ${doc}` });
      fill(sheet, picture, el("details", el("summary", "The page’s text"), passages));
    } else {
      fill(sheet, passages.length ? passages : el("p.quiet", "No text was read on this page."));
    }
    sheet.scrollTop = 0;
    if (!found.picture) sheet.querySelector("mark")?.scrollIntoView({ block: "center" });
  }

  const previous = button("button", "Previous", problem, () => turnTo(page - 1));
  const next = button("button", "Next", problem, () => turnTo(page + 1));
  const close = el("button", { onclick: () => dialog.close(), autofocus: true }, "Close");
  const title = el("div.title", el("b", doc), place);
  fill(dialog, el("div.bar", title, previous, next, close), problem, sheet);
  dialog.showModal();
  for (const turner of [previous, next]) spend(turner);
  turnTo(page).catch((error) => (problem.textContent = error.message));
}
