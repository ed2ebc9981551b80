// Writing times in the reader's zone and language.

/** @param {Intl.DateTimeFormatOptions} options */
const format = (options) => new Intl.DateTimeFormat(undefined, options).format;
const clock = format({ hour: "numeric", minute: "2-digit" });
const day = format({ month: "short", day: "numeric" });
const dayAndYear = format({ year: "numeric", month: "short", day: "numeric" });
const whole = format({ dateStyle: "full", timeStyle: "long" });

/** @param {Date} at */
const date = (at) => (at.getFullYear() === new Date().getFullYear() ? day : dayAndYear)(at);

/** @param {Date} at */
function ago(at) {
  const minutes = Math.trunc((Date.now() - at.getTime()) / 60_000);
  const size = Math.abs(minutes);
  if (size < 1) return "just now";
  if (size >= 14 * 1440) return date(at);
  const span = size < 60 ? `${size}m` : size < 1440 ? `${Math.trunc(size / 60)}h` : `${Math.trunc(size / 1440)}d`;
  return minutes > 0 ? `${span} ago` : `in ${span}`;
}

/** @param {ParentNode} root */
export function showTimes(root) {
  for (const element of root.querySelectorAll("time")) {
    const [at, style] = [new Date(element.dateTime), element.dataset.as];
    if (!style || Number.isNaN(at.getTime())) continue;
    const text = style === "ago" ? ago(at) : style === "clock" ? clock(at) : `${date(at)}, ${clock(at)}`;
    if (element.textContent !== text) element.textContent = text;
    element.title ||= whole(at);
  }
}
