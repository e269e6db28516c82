// Draws the graph as a Sankey diagram: a centre node, with groups of nodes on its left and right. The nodes are HTML
// buttons that CSS lays out. An SVG layer behind them joins each to the centre with a ribbon as wide as its count.

import { h, setChildren, svg } from "../lib/dom.js";
import { formatNumber } from "../lib/format.js";
import { button, errorNotice } from "../lib/widgets.js";

const INITIAL_NODE_LIMIT = 6;
const NODE_LIMIT_STEP = 20;
const MIN_RIBBON_PX = 2;
const MAX_RIBBON_PX = 22;
/** The ribbons leave this much of the centre node's height free, so that they miss its rounded corners. */
const CENTER_MARGIN_PX = 32;

/**
 * @param {HTMLElement} center
 * @param {NodeGroup[]} groups
 * @param {(focus: GraphFocus) => void} onSelect
 */
export function graphDiagram(center, groups, onSelect) {
  const ribbons = svg("svg", { class: "ribbons", "aria-hidden": "true" });
  const columns = ["left", "right"].map((side) => {
    const visible = groups.filter((group) => group.side === side && (group.nodes.length > 0 || group.error));
    const sections = visible.map((group) => nodeGroupSection(group, onSelect));
    return h("div", `diagram-column ${side}`, sections);
  });
  const diagram = h("div", "diagram", ribbons, center, columns);

  const observer = new ResizeObserver(() => {
    if (!diagram.isConnected) {
      observer.disconnect();
      return;
    }
    const diagramBox = diagram.getBoundingClientRect();
    ribbons.replaceChildren(...columns.flatMap((column) => drawRibbons(column, center, diagramBox)));
  });
  // The caller has not attached the diagram yet, so the observer starts on the next frame, when it has a size.
  requestAnimationFrame(() => {
    for (const element of [diagram, ...columns]) observer.observe(element);
  });
  return diagram;
}

/**
 * @param {NodeGroup} group
 * @param {(focus: GraphFocus) => void} onSelect
 */
function nodeGroupSection(group, onSelect) {
  const section = h("section", { class: "node-group", "aria-label": group.title });
  const maxCount = group.nodes.reduce((max, node) => Math.max(max, node.count ?? 0), 0);

  /** @param {GraphNode} node */
  function nodeButton({ focus, label = focus.label, count, tone = group.tone }) {
    const content = [h("span", "truncate", label), count !== undefined && h("b", {}, formatNumber(count))];
    return button(content, () => onSelect(focus), {
      class: `graph-node ${tone}`,
      title: label,
      "data-tone": tone,
      "--fraction": count ? count / maxCount : 0,
    });
  }

  /** @param {number} limit */
  function showNodes(limit) {
    let nodes = group.nodes;
    let moreButton = null;
    // A "1 more" button would take as much room as the node that it hides.
    const hiddenCount = nodes.length - limit;
    if (hiddenCount > 1) {
      nodes = nodes.slice(0, limit);
      const props = { class: "show-more", "data-key": "more" };
      moreButton = button(`${formatNumber(hiddenCount)} more`, () => showNodes(limit + NODE_LIMIT_STEP), props);
    }
    const error = group.error ? errorNotice(group.error) : null;
    setChildren(section, h("h3", {}, group.title), nodes.map(nodeButton), moreButton, error);
  }

  showNodes(INITIAL_NODE_LIMIT);
  return section;
}

/**
 * Returns an SVG path from the centre to each node of a column. Coordinates are relative to the diagram.
 * @param {HTMLElement} column
 * @param {HTMLElement} center
 * @param {DOMRect} diagramBox
 */
function drawRibbons(column, center, diagramBox) {
  const nodes = /** @type {HTMLElement[]} */ ([...column.querySelectorAll(".graph-node")]);
  const widths = nodes.map((node) => {
    const fraction = Number(node.style.getPropertyValue("--fraction"));
    return Math.max(MIN_RIBBON_PX, MAX_RIBBON_PX * fraction);
  });
  const totalWidth = widths.reduce((sum, width) => sum + width, 0);

  // The ribbons are stacked along the centre's edge, and are narrowed there if they would not fit.
  const centerBox = center.getBoundingClientRect();
  const scale = Math.min(1, (centerBox.height - CENTER_MARGIN_PX) / totalWidth);
  const isLeft = column.classList.contains("left");
  const centerX = (isLeft ? centerBox.left : centerBox.right) - diagramBox.left;
  let nextTop = centerBox.top - diagramBox.top + (centerBox.height - totalWidth * scale) / 2;

  return nodes.map((node, index) => {
    const width = widths[index];
    const centerTop = nextTop;
    const centerBottom = centerTop + width * scale;
    nextTop = centerBottom;

    const nodeBox = node.getBoundingClientRect();
    const nodeX = (isLeft ? nodeBox.right : nodeBox.left) - diagramBox.left;
    const nodeTop = nodeBox.top - diagramBox.top + (nodeBox.height - width) / 2;
    const midX = (centerX + nodeX) / 2;

    const upperEdge = `M${centerX} ${centerTop}C${midX} ${centerTop} ${midX} ${nodeTop} ${nodeX} ${nodeTop}`;
    const lowerEdge = `C${midX} ${nodeTop + width} ${midX} ${centerBottom} ${centerX} ${centerBottom}`;
    const ribbon = svg("path", { class: node.dataset.tone, d: `${upperEdge}v${width}${lowerEdge}z` });
    // These are assigned and not added, so that a redraw replaces the handlers of the old ribbon.
    node.onpointerenter = node.onfocus = () => ribbon.classList.add("highlighted");
    node.onpointerleave = node.onblur = () => ribbon.classList.remove("highlighted");
    return ribbon;
  });
}
