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

/** Disabled while `action` runs. A failure is written into `problem`. */
export function button(selector, label, problem, action) {
  const element = el(selector, { type: "button" }, label);
  element.onclick = async () => {
    element.disabled = true;
    problem.textContent = "";
    try {
      await action();
    } catch (error) {
      problem.textContent = error.message;
    }
    element.disabled = false;
  };
  return element;
}

export const problemLine = () => el("p.problem", { role: "alert" });

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** The text, with the first occurrence of `part` put through `wrap`. */
export function wrapped(text, part, wrap) {
  const start = part ? text.indexOf(part) : -1;
  if (start < 0) return [text];
  return [text.slice(0, start), wrap(part), text.slice(start + part.length)];
}

export function passage(content, { doc, page, printed_page: printed, section }) {
  const label = printed && printed !== String(page) ? ` (printed ${printed})` : "";
  const place = [page && `page ${page}${label}`, section].filter(Boolean).map((x) => ` · ${x}`);
  return el("figure", doc && el("figcaption", el("b", doc), place), el("blockquote", content));
}
