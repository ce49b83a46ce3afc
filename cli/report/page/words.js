// Numbers, times and recorded text, as a person reads them.

function countOf(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function formatSize(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 1024 ** 2 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 1024 ** 2).toFixed(1)} MiB`;
}

function formatTime(utc) {
  return utc ? `${utc.slice(0, 10)} ${utc.slice(11, 19)} UTC` : "";
}

function formatScore(score) {
  return score == null ? "–" : score.toFixed(2);
}

/** With three decimals, as `compare` prints it. That rounds a half to even, and only odd sixteenths end in one. */
function formatFigure(figure, isSigned = false) {
  if (figure == null) return "–";
  const isHalfway = Math.abs(16 * figure) % 2 === 1;
  const rounded = isHalfway ? Math.round(500 * figure) / 500 : figure;
  return (isSigned && figure >= 0 ? "+" : "") + rounded.toFixed(3);
}

function formatDuration(seconds) {
  const whole = Math.floor(seconds);
  if (whole < 1) return `${Math.floor(1000 * seconds)} ms`;
  if (whole < 60) return `${seconds.toFixed(1)} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
}

function formatPercent(share) {
  return share == null ? "–" : `${Number((100 * share).toPrecision(3))}%`;
}

/** "2, 5–9, 12", of at most `most` stretches. */
function formatIndexes(indexes, most = 12) {
  const stretches = [];
  for (const index of [...indexes].sort((a, b) => a - b)) {
    if (stretches.at(-1)?.last === index - 1) stretches.at(-1).last = index;
    else stretches.push({ first: index, last: index });
  }
  const words = stretches.map(({ first, last }) => (first === last ? `${first}` : `${first}–${last}`));
  return words.slice(0, most).join(", ") + (words.length > most ? ", …" : "");
}

function oneLine(text, width) {
  const characters = [...visible(text.trimStart().slice(0, 2 * width + 2)).replace(/\s+/g, " ")];
  return characters.length > width ? `${characters.slice(0, width - 1).join("")}…` : characters.join("");
}

/** An excerpt is a string if it is whole, and else its beginning and the size of the whole. */
function textOf(excerpt) {
  return excerpt?.text ?? excerpt ?? "";
}
