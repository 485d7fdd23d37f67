// A page whose counts are still being made loads itself again, unless its reader has begun to use it.

const PAUSE_MS = 2000;

if (document.querySelector("[data-still-counting]")) {
  const timer = setTimeout(() => document.querySelector("#notice > *") || location.reload(), PAUSE_MS);
  for (const kind of ["pointerdown", "keydown"]) addEventListener(kind, () => clearTimeout(timer));
}
