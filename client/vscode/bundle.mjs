// Packages the extension: node vscode/bundle.mjs [FILE.vsix]
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import process from "node:process";

import { createVSIX } from "@vscode/vsce";
import { build } from "esbuild";

import { noticesOf } from "../notices.mjs";

const version = readFileSync("../VERSION", "utf8").trim();
const packagePath = resolve(process.argv[2] ?? `../build/neutrond-${version}.vsix`);
const stage = mkdtempSync(join(tmpdir(), "neutrond-vsix-"));
try {
  const { metafile } = await build({
    entryPoints: ["vscode/src/extension.ts"],
    outdir: stage,
    bundle: true,
    platform: "node",
    target: "node20",
    external: ["vscode"],
    metafile: true,
  });
  const manifest = JSON.parse(readFileSync("vscode/package.json", "utf8"));
  writeFileSync(join(stage, "package.json"), JSON.stringify({ ...manifest, version }, null, 2));
  writeFileSync(join(stage, "NOTICES.txt"), noticesOf(metafile));
  writeFileSync(join(stage, ".vscodeignore"), "");
  for (const file of ["../LICENSE", "vscode/README.md", "html/page.html"]) {
    copyFileSync(file, join(stage, basename(file)));
  }
  mkdirSync(dirname(packagePath), { recursive: true });
  await createVSIX({ cwd: stage, packagePath, dependencies: false, allowMissingRepository: true });
} finally {
  rmSync(stage, { recursive: true });
}
