// Building the page. Strings only ever become text nodes, so no document's markup is obeyed.

export const byId = (id) => document.getElementById(id);

/** `el("p.quiet", {title: "…"}, "text", child)`. Null and false children are left out. */
export function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (rest[0]?.constructor === Object) Object.assign(element, rest.shift());
  return fill(element, ...rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(2).filter((child) => child != null && child !== false));
  return element;
}

/** Fills `container` again, and gives the focus to whatever took the focused element's `name`. */
export function redraw(container, ...children) {
  const focused = container.contains(document.activeElement) && document.activeElement;
  fill(container, ...children);
  if (!focused || focused === document.activeElement) return;
  const heir = [...container.querySelectorAll("*")].find((x) => x.name && x.name === focused.name);
  focus(heir ?? (focused.isConnected ? focused : container), { preventScroll: true });
}

export function focus(element, options) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus(options);
}

/**
 * Deaf while `action` runs. A failure is written into `problem`.
 * It is never `disabled`, which would drop the focus.
 */
export function button(selector, label, problem, action) {
  const element = el(selector, { type: "button" }, label);
  element.onclick = async () => {
    if (element.ariaDisabled) return;
    element.ariaDisabled = "true";
    problem.textContent = "";
    try {
      await action();
    } catch (error) {
      problem.textContent = error.message;
    }
    if (!element.spent) element.ariaDisabled = null;
  };
  return element;
}

/** Keeps a button deaf after its action too, or wakes it again. */
export function spend(element, spent = true) {
  Object.assign(element, { spent, ariaDisabled: spent ? "true" : null });
}

const DOUBLE_PRESS = 700; // milliseconds

/** For buttons that have just changed their meaning, under a finger that may press again. */
export function pause(...buttons) {
  for (const element of buttons) {
    spend(element);
    setTimeout(() => spend(element, false), DOUBLE_PRESS);
  }
}

export const problemLine = () => el("p.problem", { role: "alert" });

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** The text, with the first occurrence of `part` put through `wrap`. */
export function wrapped(text, part, wrap) {
  const start = part ? text.indexOf(part) : -1;
  if (start < 0) return [text];
  return [text.slice(0, start), wrap(part), text.slice(start + part.length)];
}

export function caption({ doc, page, printed_page: printed, section }) {
  const label = printed && printed !== String(page) ? ` (printed ${printed})` : "";
  const place = [page && `page ${page}${label}`, section].filter(Boolean).map((x) => ` · ${x}`);
  return el("span", el("b", doc), place);
}

const CONTEXT = 170; // characters that are shown on either side of a quote

/** A passage with `quote` highlighted by `mark`, and folded down to the part near that. */
export function passage(text, source, quote, mark = (part) => el("mark", part)) {
  const block = el("blockquote", wrapped(text, quote, mark));
  const figure = el("figure", source.doc && el("figcaption", caption(source)), block);

  const at = quote ? text.indexOf(quote) : -1;
  if (at < 0) return figure;
  const start = at > CONTEXT ? text.lastIndexOf(" ", at - CONTEXT) + 1 : 0;
  const space = text.indexOf(" ", at + quote.length + CONTEXT);
  const end = space < 0 ? text.length : space;
  if (text.length - (end - start) < CONTEXT) return figure;
  const near = wrapped(text.slice(start, end), quote, mark);
  fill(block, start > 0 && "… ", near, space >= 0 && " …");
  const unfold = el("button.link", { type: "button" }, "Show the whole passage");
  unfold.onclick = () => {
    fill(block, wrapped(text, quote, mark));
    unfold.remove();
    focus(block, { preventScroll: true });
  };
  figure.append(unfold);
  return figure;
}
