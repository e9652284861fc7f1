// In a browser the page holds its report. In VS Code, the extension sends one whenever the model changes.
import { accuracySections } from "./accuracy";
import type { Context } from "./context";
import { clickable, html } from "./dom";
import { firmwareSection, partitionSection, ruleSection } from "./lists";
import { fittingSection } from "./fitting";
import { GraphView } from "./graph";
import { memorySection } from "./memory";
import type { ToEditor, ToPage } from "./messages";
import { NodeTable } from "./nodes";
import type { PageData } from "./report";
import { summary } from "./summary";
import { titleOf, visible } from "./text";
import { timeSection } from "./time";
import { timelineOf } from "./timeline";

declare const acquireVsCodeApi: undefined | (() => { postMessage: (message: ToEditor) => void });

const main = document.body.appendChild(html("main"));

function render(data: PageData, tellEditor?: Context["tellEditor"]): void {
  const context: Context = {
    ...data,
    tellEditor,
    show: (target) => graph.show(target),
    listRule: (rule) => nodes.search(`rule:${rule}`),
  };
  const graph = new GraphView(context);
  const nodes = new NodeTable(context);
  const timeline = timelineOf(data.report);
  const parts = [
    summary(context),
    graph.element,
    ...accuracySections(context),
    ruleSection(context),
    timeSection(context, timeline),
    memorySection(context, timeline),
    fittingSection(context),
    partitionSection(context),
    nodes.element,
    firmwareSection(context),
  ];
  main.replaceChildren(...parts.filter((part) => part !== undefined));
  graph.scrollToSelection();
  document.title = visible(`${titleOf(data.report)} - neutrond report`);
}

function serveEditor(tellEditor: (message: ToEditor) => void): void {
  const notice = html("div", { id: "notice", role: "status" });
  main.before(notice);
  window.addEventListener("message", ({ data: message }: MessageEvent<ToPage>) => {
    notice.className = message.kind;
    if (message.kind === "report") {
      notice.replaceChildren();
      render(message.data, tellEditor);
      return;
    }
    notice.replaceChildren(html("p", "", message.text));
    if (message.kind === "error") {
      // The last report describes a file that is gone.
      main.replaceChildren();
      notice.append(clickable(html("button", "action", "Try again"), () => tellEditor({ kind: "analyze" })));
    }
  });
  tellEditor({ kind: "ready" });
}

if (typeof acquireVsCodeApi === "function") {
  const editor = acquireVsCodeApi();
  serveEditor((message) => editor.postMessage(message));
} else {
  render(JSON.parse(document.getElementById("data")?.textContent ?? "") as PageData);
}
