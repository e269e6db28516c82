// The graph at any size: one set of assets in the middle, groups around it, and the trail that led there.

import { h } from "../lib/dom.js";
import { growingTable, paged } from "../lib/table.js";
import { blank, button, card, failure, link, region } from "../lib/widgets.js";
import { TYPES, counted, figure, nameCount, phrase } from "../lib/words.js";
import { assetColumns, gist, nameOf, placeOf } from "./columns.js";
import { flow } from "./flow.js";
import { FEW, Surveyor } from "./lanes.js";

/**
 * @param {Source} source
 * @param {Focus[]} first The trail from the whole project, which is not part of it.
 * @param {(trail: Focus[]) => void} [moved]
 */
export function graphView(source, first, moved) {
  const { element, load } = region("pile graph");
  const surveyor = new Surveyor(source);
  /** @type {Focus} */
  const root = { label: source.project, version: first[0]?.version };

  /** @param {Focus[]} trail */
  const draw = async (trail) => {
    /** @param {Focus[]} next */
    const go = (next) => {
      moved?.(next);
      load(() => draw(next));
    };
    const crumbs = [root, ...trail].map(({ label }, at) =>
      button(h("span", "clipped", label), () => go(trail.slice(0, at)), {
        class: "crumb",
        "aria-current": at === trail.length && "location",
      }),
    );
    const [picture, list] = await scene(surveyor, trail.at(-1) ?? root, (focus) => go([...trail, focus])).catch(
      (error) => [failure(error)],
    );
    return [h("section", "card", h("nav", { class: "crumbs", "aria-label": "Trail" }, crumbs), picture), list];
  };
  load(() => draw(first));
  return element;
}

/**
 * @param {Surveyor} surveyor
 * @param {Focus} focus
 * @param {(focus: Focus) => void} enter
 * @returns {Promise<Child[]>} The picture, and a list of what is too many to draw.
 */
async function scene(surveyor, focus, enter) {
  const { source } = surveyor;
  const { start, steps, version, run } = focus;
  if (!start) {
    const [{ counts }, lanes] = await Promise.all([
      source.call("graph_summary", { version }),
      surveyor.aroundProject(focus),
    ]);
    const [names, addresses] = [nameCount(counts), counts.ip ?? 0];
    if (!names && !addresses)
      return [blank("graph", "Nothing to draw", "The graph fills as runs and imports find assets.")];
    const lines = [
      counted(addresses, TYPES.ip),
      counted(counts.service ?? 0, TYPES.service),
      counted(counts.url ?? 0, TYPES.url),
    ];
    return [
      flow(
        hubView(
          "accent",
          focus.label,
          amount(names, ["name", "names"]),
          lines.map((line) => h("span", "sub", line)),
        ),
        lanes,
        enter,
      ),
    ];
  }
  if (start.value && !steps?.length) {
    const asset = await source.call("get_asset", { asset: start.value, version, run });
    const details = source.href && link(source, placeOf(asset), "Details", { class: "button" });
    const hub = hubView(
      asset.type,
      nameOf(asset),
      h("span", "dotted", phrase(TYPES[asset.type][0])),
      h("span", "sub clipped", gist(asset)),
      details,
    );
    return [flow(hub, await surveyor.aroundAsset(focus, asset), enter)];
  }
  const asked = surveyor.members(focus);
  const [members, lanes] = await Promise.all([asked, surveyor.aroundSet(focus, asked)]);
  const forms = focus.type ? TYPES[focus.type] : ["asset", "assets"];
  const list =
    members.total > FEW &&
    paged(growingTable(assetColumns(source)), members, (cursor) => surveyor.members(focus, cursor));
  return [
    flow(hubView(focus.type ?? "plain", focus.label, amount(members.total, forms)), lanes, enter),
    list && card(phrase(forms[1]), list),
  ];
}

/**
 * @param {string} tone
 * @param {string} label
 * @param {Child[]} lines
 */
function hubView(tone, label, ...lines) {
  return h(
    "div",
    `hub ${tone}`,
    h(
      "h2",
      {},
      label.split(/(?=\.)/).map((part) => [h("wbr"), part]),
    ),
    lines,
  );
}

/**
 * @param {number} count
 * @param {string[]} forms
 */
function amount(count, forms) {
  return h("p", "amount", h("b", {}, figure(count)), " ", forms[count === 1 ? 0 : 1]);
}
