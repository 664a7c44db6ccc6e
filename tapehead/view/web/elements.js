"use strict";
// Makes elements, and puts numbers and times into words. Text from a tape only ever becomes text nodes.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

function make(tag, classes, ...children) {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

function link(href, classes, ...children) {
  const element = make("a", classes, ...children);
  element.href = href;
  return element;
}

const number = (count) => count.toLocaleString("en");
const roughly = (count) => count.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
const many = (noun) => `${noun.replace(/(ch|s)$/, "$1e").replace(/y$/, "ie")}s`;
const plural = (count, noun) => `${number(count)} ${count === 1 ? noun : many(noun)}`;

function clock(time) {
  const date = new Date(time * 1000);
  if (isNaN(date)) return time === undefined ? "" : `${time} s`;
  const two = (part) => String(part).padStart(2, "0");
  const day = `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())}`;
  return `${day} ${two(date.getHours())}:${two(date.getMinutes())}:${two(date.getSeconds())}`;
}

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${(seconds / 3600).toFixed(1)} h` : `${Math.round(seconds / 86400)} days`;
}
