/** One file to hand over, on the pinned settings or on a plan. */

import { send } from "../../lib/api.js";
import { copy, element, setText } from "../../lib/dom.js";
import { download, fileName } from "../../lib/download.js";
import { choiceIn } from "../../lib/options.js";
import { detail } from "../../lib/sections.js";
import { shortlist } from "./compare.js";
import { frameworkField, frameworkIn } from "./export.js";
import { jobForm, menuField, textField } from "./fields.js";
import { limitsIn } from "./limits.js";
import { gpuOf, questionIn } from "./plan-form.js";

/** @import { Knobs, Page } from "../../lib/types.js" */
/** @import { Searchable } from "./index.js" */

const SUBJECTS = { settings: "This setting and the pins", plan: "A plan" };
const FORMATS = { html: "HTML", markdown: "Markdown" };
const CONTENT =
  "It holds the recommendation, the comparison with its ranges, assumptions, the nearest published runs, the launch " +
  "command and the link, and opens with no server. The deadline, budget, prices and limits are those under Plan. " +
  "Costs need a price for every type of GPU compared.";

/** @param {Page} page @param {Searchable} searchable */
export function reportView(page, searchable) {
  const isOnPlan = () => choiceIn(page, "report.on", SUBJECTS) === "plan";
  const body = element("div", { class: "stack" });

  function input() {
    const [first, ...settings] = isOnPlan() ? [page.state.knobs] : shortlist(page).map(({ knobs }) => knobs);
    return {
      ...page.body(first),
      ...limitsIn(page, searchable),
      ...(isOnPlan() ? questionIn(page) : termsFor(page, [first, ...settings])),
      settings,
      plan: isOnPlan(),
      format: choiceIn(page, "report.format", FORMATS),
      question: page.state.options["report.question"],
      launch_framework: frameworkIn(page),
      origin: new URL(".", location.href).href.replace(/\/$/, ""),
    };
  }

  /** @param {string} text @param {{format: string}} asked */
  function draw(text, { format }) {
    const isMarkdown = format === "markdown";
    const name = fileName("report", isMarkdown ? "md" : "html");
    const save = () => download(name, text, `text/${format}`);
    const said = element("span", { class: "detail", role: "status" }, "The report is ready.");
    const onclick = async () => setText(said, (await copy(text)) ? "Copied." : "Select the text, and copy it.");
    const buttons = [
      element("button", { class: "primary", onclick: save }, `Download ${name}`),
      isMarkdown ? element("button", { onclick }, "Copy") : "",
    ];
    const preview = element("pre", { class: "scroll", tabindex: 0, role: "group", "aria-label": "Report" }, text);
    body.replaceChildren(element("div", { class: "toolbar ruled" }, ...buttons, said), isMarkdown ? preview : "");
  }

  const answer = page.answer({
    name: "report",
    input,
    ask: async (asked, { signal }) => (await send("report", asked, signal)).text(),
    manual: true,
    waiting: "Writing the report…",
    body,
    draw,
  });
  const form = jobForm("Write report", answer, [
    menuField(page, "report.on", "On", SUBJECTS),
    textField(page, "report.question", "Question", { class: "long", placeholder: "Optional, in your words" }),
    frameworkField(page),
    menuField(page, "report.format", "Format", FORMATS),
  ]);
  const scope = element("p");

  function update() {
    form.update();
    const [first, ...others] = shortlist(page).map(({ name, pin }) => (pin === null ? name.toLowerCase() : name));
    const compared = others.length
      ? `Compares ${new Intl.ListFormat("en-US").format(others)} with ${first}.`
      : "Covers this setting alone.";
    setText(scope, isOnPlan() ? "Plans afresh from this setting." : compared);
  }
  const about = element("div", { class: "stack" }, form.node, scope, detail(CONTENT));
  return { nodes: [about, answer.node], update };
}

/** What of a plan's question bears on given settings. @param {Page} page @param {Knobs[]} settings */
function termsFor(page, settings) {
  const { deadline, confidence, begin, budget, prices } = questionIn(page);
  const arePriced = settings.every((knobs) => gpuOf(page, knobs) in prices);
  return { deadline, confidence, begin, ...(arePriced && { budget, prices }) };
}
