// A search answers with what it has found so far. This asks for the rest, and adds it to the page.
"use strict";

const FULL_PAGE = 50;
let stopped = false;

async function searchFurther() {
  const onward = document.querySelector("#onward a[data-further]");
  if (!onward || stopped || document.querySelectorAll("#found tr").length >= FULL_PAGE) return;
  document.getElementById("results").setAttribute("aria-busy", "true");
  const response = await fetch(onward.href, { headers: { "X-Refresh": "1" } });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // After an error the link stays, and following it shows the cause.
  if (!page.getElementById("found")) return;
  const rows = [...page.querySelectorAll("#found tr")];
  document.getElementById("found").append(...rows.filter(({ id }) => !document.getElementById(id)));
  document.getElementById("onward").replaceWith(page.getElementById("onward"));
  if (!document.querySelector("#onward a")) {
    document.getElementById("none-yet")?.replaceWith(page.getElementById("none-at-all"));
  }
  await searchFurther();
}

document.addEventListener("click", ({ target }) => {
  if (target.id === "stop") stopped = true;
});

// Whoever fills in a time and goes straight to Replay or Erase means that time to count.
document.getElementById("whole")?.addEventListener("submit", ({ submitter }) => {
  const form = document.getElementById("search");
  const searched = form.cloneNode(true);
  searched.reset();
  const before = new FormData(searched);
  const url = new URL((submitter.dataset.searched ??= submitter.formAction));
  for (const [name, value] of new FormData(form)) {
    if (value === before.get(name)) continue;
    if (name === "q") for (const other of ["text", "selector"]) url.searchParams.delete(other);
    url.searchParams.set(name, value);
  }
  submitter.formAction = url;
});

searchFurther()
  .catch(() => null)
  .then(() => document.getElementById("results")?.removeAttribute("aria-busy"));
