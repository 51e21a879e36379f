// node tools/wasm/run.mjs FILE.wasm
import { readFileSync } from "node:fs";

const module = new WebAssembly.Module(readFileSync(process.argv[2]));
const imports = { host: {} };
// `zip` links `wasm-bindgen`, whose imports Wengert must never call.
for (const { module: from, name } of WebAssembly.Module.imports(module)) {
    (imports[from] ??= {})[name] = () => {
        throw new Error(`${name} was called`);
    };
}
imports.host.print = (start, len) =>
    console.log(new TextDecoder().decode(new Uint8Array(exports.memory.buffer, start >>> 0, len)));
const { exports } = new WebAssembly.Instance(module, imports);
exports.check();
