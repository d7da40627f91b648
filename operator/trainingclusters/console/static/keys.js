// The keyboard. `/` goes to the search. The map of a topology is one stop for Tab, because it may have
// thousands of cells, and the arrow keys move within it.

const CELL = "#map a";

function keepTabStop() {
  if (!document.querySelector(`${CELL}[tabindex="0"]`)) document.querySelector(CELL)?.setAttribute("tabindex", 0);
}

// Each line of cells is one <svg>.
function cellInLine(cell, step) {
  const lines = [...document.querySelectorAll("#map svg:has(a)")];
  const cells = lines[lines.indexOf(cell.parentNode) + step]?.querySelectorAll("a") ?? [];
  return cells[Math.min([...cell.parentNode.children].indexOf(cell), cells.length - 1)];
}

function cellFor(key, cell) {
  const cells = [...document.querySelectorAll(CELL)];
  const moves = {
    ArrowLeft: () => cells[cells.indexOf(cell) - 1],
    ArrowRight: () => cells[cells.indexOf(cell) + 1],
    ArrowUp: () => cellInLine(cell, -1),
    ArrowDown: () => cellInLine(cell, 1),
    Home: () => cells[0],
    End: () => cells.at(-1),
  };
  return moves[key]?.();
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select")) return;
  const next = key === "/" ? document.getElementById("search") : target.matches(CELL) && cellFor(key, target);
  if (next) {
    event.preventDefault();
    next.focus();
  }
});

// A cell has no room for its name, so the one that is focused or pointed at is described under the map.
function describe({ target }) {
  document.documentElement.dataset.cell = target.closest?.("#map .cell")?.querySelector("title").textContent ?? "";
}

document.addEventListener("focusin", (event) => {
  describe(event);
  if (!event.target.matches(CELL)) return;
  document.querySelector(`${CELL}[tabindex="0"]`)?.setAttribute("tabindex", -1);
  event.target.setAttribute("tabindex", 0);
});
document.addEventListener("pointerover", describe);
document.addEventListener("refreshed", keepTabStop);
keepTabStop();
