// Formatting of values as display text.

const MAX_NODE_NAME_LENGTH = 60;
const MAX_JSON_LINE_LENGTH = 70;

/** Format `fraction`, in [0, 1], as a whole percentage. */
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

/** Format `count` followed by `noun`, which is pluralized unless `count` is 1. */
export const formatCount = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Format `seconds` in milliseconds if it is less than 1, and otherwise in seconds. */
export const formatDuration = (seconds) =>
  seconds < 1 ? `${Math.round(1000 * seconds)} ms` : `${seconds.toFixed(1)} s`;

/** Join the truthy items of the array `fields` with middle dots. */
export const joinFields = (fields) => fields.filter(Boolean).join(" · ");

/**
 * Return a name that distinguishes `node` from other nodes with its label: the first clause of its
 * description, such as "light switch (on the left)". Falls back to the label.
 */
export function formatNodeName(node) {
  const firstClause = node.description?.split(/, |\. /)[0] ?? "";
  const isUsable = firstClause.includes(node.label) && firstClause.length < MAX_NODE_NAME_LENGTH;
  return isUsable ? firstClause : node.label;
}

/**
 * Pretty-print the JSON `value`, keeping short values and arrays of primitives on one line.
 * @param {*} value
 * @param {string} [indent] The indentation of the line on which `value` starts.
 */
export function formatJson(value, indent = "") {
  const singleLine = JSON.stringify(value, null, 1)
    .replace(/\n */g, " ")
    .replace(/([[{]) | ([\]}])/g, "$1$2");
  const isPrimitive = value === null || typeof value !== "object";
  if (isPrimitive || singleLine.length < MAX_JSON_LINE_LENGTH) return singleLine;
  const isArray = Array.isArray(value);
  if (isArray && value.every((item) => typeof item !== "object")) return singleLine;
  const childIndent = `${indent}  `;
  const lines = Object.entries(value).map(
    ([key, item]) => `${childIndent}${isArray ? "" : `${key}: `}${formatJson(item, childIndent)}`,
  );
  const [openingBracket, closingBracket] = isArray ? "[]" : "{}";
  return `${openingBracket}\n${lines.join("\n")}\n${indent}${closingBracket}`;
}
