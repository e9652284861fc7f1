import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** The licences of the npm packages in a bundle, given esbuild's metafile. */
export function noticesOf(metafile) {
  const folders = Object.keys(metafile.inputs).flatMap(
    (path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? [],
  );
  const notices = [...new Set(folders)].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
    const text = file ? readFileSync(join(folder, file), "utf8").replaceAll("\r", "") : "";
    return `${name} ${version} (${license})\n\n${text}`.trim();
  });
  return notices.join("\n\n\n");
}
