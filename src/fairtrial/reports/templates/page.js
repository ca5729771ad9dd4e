"use strict";
// Without this script every item is listed, and the browser's own search finds it.
const search = document.getElementById("search");
if (search) {
  const FIRST = 10;
  const cases = [...document.querySelectorAll(".case")];
  const texts = cases.map((one) => one.textContent.toLowerCase());
  const more = document.getElementById("more");
  const show = (most) => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    let found = 0;
    cases.forEach((one, at) => {
      const matches = words.every((word) => texts[at].includes(word));
      one.hidden = !matches || ++found > most;
    });
    document.getElementById("found").value = words.length ? `${found} of ${cases.length} match` : "";
    more.hidden = found <= most;
    more.textContent = `${found - most} more`;
  };
  search.addEventListener("input", () => show(search.value.trim() ? Infinity : FIRST));
  more.addEventListener("click", () => show(Infinity));
  search.parentElement.hidden = false;
  show(FIRST);
}
