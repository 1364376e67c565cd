// Everything that is shown goes through these, as text.

export function find<E extends HTMLElement = HTMLElement>(within: ParentNode, selector: string): E {
  const found = within.querySelector<E>(selector);
  if (!found) throw new Error(`the page has no ${selector}`);
  return found;
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** A row of a bar chart. `share` is from 0 to 1. */
export function bar(label: string, share: number, figure: string): HTMLElement {
  const filled = element("span", "bar");
  filled.style.setProperty("--share", `${100 * share}%`);
  return element("li", "", element("span", "label", label), filled, element("span", "figure", figure));
}

/** With three digits that count. */
export function rounded(number: number): string {
  return number.toLocaleString("en", { maximumSignificantDigits: 3 });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
