// Writes the contracts as EJS templates, when the package is packed.
// usage: node write-templates.cjs ADDON FOLDER
"use strict";

const fs = require("node:fs");
const path = require("node:path");

const [addon, folder] = process.argv.slice(2);
/** @type {string[]} */
const contracts = require(addon).templates();
fs.mkdirSync(folder);
for (const [index, protocol] of ["groth16", "plonk", "fflonk"].entries()) {
  const template = contracts[index].replace(/\{\{(\w+)\}\}/g, '<%- proofmill("$1") %>');
  fs.writeFileSync(path.join(folder, `verifier_${protocol}.sol.ejs`), template);
}
