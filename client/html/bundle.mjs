// Writes page.html, which is committed so that building neutronc needs no Node. With --check, only compares.
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import process from "node:process";

import { build } from "esbuild";

import { noticesOf } from "../notices.mjs";

const { outputFiles, metafile } = await build({
  entryPoints: ["html/src/main.ts", "html/src/page.css"],
  outdir: "html",
  bundle: true,
  minify: true,
  lineLimit: 200,
  legalComments: "none",
  metafile: true,
  write: false,
});
const [script, style] = outputFiles.map((file) => file.text);
const allowed = (text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;

const page = `<!doctype html>
<!-- Generated from client/html/src by \`npm run page\`. It includes:

${noticesOf(metafile)}
-->
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src ${allowed(script)}; style-src ${allowed(style)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>neutrond report</title>
<style>${style}</style>
</head>
<body>
<noscript>This report needs JavaScript. It loads nothing from the network.</noscript>
<script id="data" type="application/json"></script>
<script>${script}</script>
</body>
</html>
`;

if (!process.argv.includes("--check")) {
  writeFileSync("html/page.html", page);
} else if (readFileSync("html/page.html", "utf8") !== page) {
  process.stderr.write("client/html/page.html is out of date. Run `npm run page` in client/.\n");
  process.exitCode = 1;
}
