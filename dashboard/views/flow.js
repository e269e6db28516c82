// Draws lanes on both sides of a hub, with a ribbon to each twig that is as wide as its count.

import { fill, h, svg } from "../lib/dom.js";
import { button, failure } from "../lib/widgets.js";
import { figure } from "../lib/words.js";

const TWIGS_AT_FIRST = 6;
const TWIGS_MORE = 20;
const WIDEST_RIBBON = 22;

/**
 * @param {HTMLElement} hub
 * @param {Lane[]} lanes
 * @param {(focus: Focus) => void} enter
 */
export function flow(hub, lanes, enter) {
  const ribbons = svg("svg", { class: "ribbons", "aria-hidden": "true" });
  const sides = ["left", "right"].map((side) => {
    const shown = lanes.filter((lane) => lane.side === side && (lane.twigs.length || lane.error));
    return h(
      "div",
      `side ${side}`,
      shown.map((lane) => laneView(lane, enter)),
    );
  });
  const element = h("div", "flow", ribbons, hub, sides);
  const observer = new ResizeObserver(() => {
    if (!element.isConnected) return observer.disconnect();
    ribbons.replaceChildren(...sides.flatMap((side) => ribbonsOf(side, hub, element.getBoundingClientRect())));
  });
  // A detached element has no size, so the first call comes when it is shown.
  requestAnimationFrame(() => [element, ...sides].forEach((part) => observer.observe(part)));
  return element;
}

/**
 * @param {Lane} lane
 * @param {(focus: Focus) => void} enter
 */
function laneView({ title, tone, twigs, error }, enter) {
  const element = h("section", { class: "lane", "aria-label": title });
  const most = twigs.reduce((most, { count = 0 }) => Math.max(most, count), 0);
  /** @param {Twig} twig */
  const twigView = ({ focus, label = focus.label, count, tone: own = tone }) => {
    const props = { class: `twig ${own}`, title: label, "data-tone": own, "--share": count ? count / most : 0 };
    return button(
      [h("span", "clipped", label), count !== undefined && h("b", {}, figure(count))],
      () => enter(focus),
      props,
    );
  };
  /** @param {number} limit */
  const show = (limit) => {
    const rest = twigs.length - limit;
    const more =
      rest > 1 && button(`${figure(rest)} more`, () => show(limit + TWIGS_MORE), { class: "more", "data-key": "more" });
    fill(
      element,
      h("h3", {}, title),
      twigs.slice(0, more ? limit : undefined).map(twigView),
      more,
      !!error && failure(error),
    );
  };
  show(TWIGS_AT_FIRST);
  return element;
}

/**
 * @param {HTMLElement} side
 * @param {HTMLElement} hub
 * @param {DOMRect} frame
 */
function ribbonsOf(side, hub, frame) {
  const twigs = /** @type {HTMLElement[]} */ ([...side.querySelectorAll(".twig")]);
  const widths = twigs.map((twig) => Math.max(2, WIDEST_RIBBON * Number(twig.style.getPropertyValue("--share"))));
  const [middle, sum] = [hub.getBoundingClientRect(), widths.reduce((sum, width) => sum + width, 0)];
  const scale = Math.min(1, (middle.height - 32) / sum);
  const isLeft = side.classList.contains("left");
  let top = middle.top - frame.top + (middle.height - sum * scale) / 2;
  return twigs.map((twig, at) => {
    const box = twig.getBoundingClientRect();
    const [near, far] = (isLeft ? [middle.left, box.right] : [middle.right, box.left]).map((x) => x - frame.left);
    const [bend, start, end] = [(near + far) / 2, top, box.top - frame.top + (box.height - widths[at]) / 2];
    top += widths[at] * scale;
    const out = `M${near} ${start}C${bend} ${start} ${bend} ${end} ${far} ${end}v${widths[at]}`;
    const ribbon = svg("path", {
      class: twig.dataset.tone,
      d: `${out}C${bend} ${end + widths[at]} ${bend} ${top} ${near} ${top}z`,
    });
    twig.onpointerenter = twig.onfocus = () => ribbon.classList.add("lit");
    twig.onpointerleave = twig.onblur = () => ribbon.classList.remove("lit");
    return ribbon;
  });
}
