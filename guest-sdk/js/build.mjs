// Bundles a project with this SDK and makes a component of it. `wasmill build` runs it in the project:
//
//     node build.mjs MAIN WORK_FOLDER ESBUILD_FOLDER COMPONENTIZE_FOLDER
//
// It leaves WORK_FOLDER/component.wasm, which it does not make again while its inputs stay the same.

import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { SourceMap, createRequire } from "node:module";
import { join, relative } from "node:path";
import process from "node:process";
import { URL, fileURLToPath, pathToFileURL } from "node:url";

const [main, work, esbuildFolder, componentizeFolder] = process.argv.slice(2);
const sdk = fileURLToPath(new URL(".", import.meta.url));

/**
 * @param {string} folder
 * @param {string} name
 */
function tool(folder, name) {
  return import(pathToFileURL(createRequire(join(folder, "/")).resolve(name)).href);
}

/** @type {import("esbuild").Plugin} */
const refuseNode = {
  name: "wasmill",
  setup(build) {
    const text = "an operator runs in QuickJS, which has none of Node's modules";
    build.onResolve({ filter: /^node:/ }, () => ({ errors: [{ text }] }));
  },
};

/** The bundle, and for each of its lines the place in the project that it came from. */
async function bundle() {
  /** @type {typeof import("esbuild")} */
  const esbuild = await tool(esbuildFolder, "esbuild");
  const { outputFiles } = await esbuild.build({
    entryPoints: [join(sdk, "src/component/exports.ts")],
    alias: { "wasmill-sdk": join(sdk, "src/index.ts"), "project-main": main },
    external: ["wasmill:*", "wasi:*"],
    plugins: [refuseNode],
    bundle: true,
    format: "esm",
    target: "es2023",
    sourcemap: "external",
    outfile: "bundle.js",
    write: false,
  });
  const [map, code] = [".map", ".js"].map(
    (end) => outputFiles.find(({ path }) => path.endsWith(end))?.text ?? "",
  );
  const sources = new SourceMap(JSON.parse(map));
  const places = code.split("\n").map((line, index) => {
    const entry = sources.findEntry(index, line.length);
    if (!("originalSource" in entry) || entry.originalSource.startsWith(relative(".", sdk))) return "";
    return `${entry.originalSource}:${entry.originalLine + 1}`;
  });
  return { places, code: `${code}function wasmillPlaces() { return ${JSON.stringify(places)}; }\n` };
}

/** @param {string} jsSource */
async function componentize(jsSource) {
  const [witPath, moduleRoot] = ["wit", "bundle"].map((name) => join(work, name));
  const jsPath = join(moduleRoot, "bundle.js");
  cpSync(join(sdk, "world"), witPath, { recursive: true });
  cpSync(join(sdk, "wit"), join(witPath, "deps"), { recursive: true });
  mkdirSync(moduleRoot, { recursive: true });
  writeFileSync(jsPath, jsSource);
  /** @type {typeof import("componentize-qjs")} */
  const qjs = await tool(componentizeFolder, "componentize-qjs");
  return (await qjs.componentize({ witPath, world: "guest", jsSource, jsPath, moduleRoot, sync: true }))
    .component;
}

/**
 * What the top level of a module threw, without the tool's preamble and the SDK's frames.
 * @param {unknown} error
 * @param {string[]} places
 */
function explain(error, places) {
  return String(error)
    .replace(/^.*module evaluation: /s, "")
    .replace(/^(\s+at .*?)[^\s(]*bundle\.js:(\d+)(?::\d+)?(.*\n?)/gm, (_, start, line, end) =>
      places[line - 1] ? start + places[line - 1] + end : "",
    )
    .trimEnd();
}

const { code, places } = await bundle().catch((error) => {
  // esbuild has shown its own errors.
  if (error.errors) process.exit(1);
  throw error;
});
const [component, stamp] = ["component.wasm", "component.stamp"].map((name) => join(work, name));
const wit = readFileSync(join(sdk, "wit/operator.wit"));
const inputs = createHash("sha256").update(componentizeFolder).update(wit).update(code).digest("hex");
if (!existsSync(component) || !existsSync(stamp) || readFileSync(stamp, "utf8") !== inputs) {
  rmSync(stamp, { force: true });
  try {
    writeFileSync(component, await componentize(code));
    writeFileSync(stamp, inputs);
  } catch (error) {
    process.stderr.write(`${explain(error, places)}\n`);
    process.exitCode = 1;
  }
}
