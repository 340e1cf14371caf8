// Renders a caller's EJS template of a Solidity verifier.
"use strict";

const { run } = require("./call.cjs");
const { curves } = require("./curves.cjs");
const { coded, failure } = require("./errors.cjs");

/** The powers of fflonk's roots of unity that templates expect, as `w4_3` for `w4` cubed. */
const POWERS = { w3: [2], w4: [2, 3], w8: [1, 2, 3, 4, 5, 6, 7] };

/**
 * A template sees the verification key's fields. Our own take their text from `proofmill`, which is a further one.
 * @param {"contract" | "contractOfJson"} operation
 * @param {import("./files.cjs").Input} file
 * @param {any} templates The text of each protocol's template.
 * @param {import("./call.cjs").Context} context
 * @returns {Promise<string>}
 */
async function contract(operation, file, templates, context) {
  const { key, own } = await run({ operation }, [file], context);
  const template = templates?.[key.protocol];
  // Text without a tag, such as a template's path, would come back as the contract.
  if (typeof template !== "string" || !template.includes("<%")) {
    throw failure(
      "BAD_ARGUMENT",
      `there is no template for ${key.protocol}; give the text of templates/verifier_${key.protocol}.sol.ejs under that name`,
    );
  }
  if (key.protocol === "fflonk") {
    const { r } = await curves.getCurveFromName(key.curve);
    for (const [root, exponents] of Object.entries(POWERS)) {
      for (const exponent of exponents) key[`${root}_${exponent}`] = String(BigInt(key[root]) ** BigInt(exponent) % r);
    }
  }
  /** @param {string} name */
  const proofmill = (name) => {
    if (own.obstacle) throw failure("BAD_INPUT", own.obstacle);
    return own.values[name];
  };
  return coded("BAD_INPUT", "the template", () => require("ejs").render(template, { ...key, proofmill }, {}));
}

module.exports = { contract };
