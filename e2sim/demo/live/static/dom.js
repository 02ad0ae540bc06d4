// DOM updates. Users' text enters the page only through text nodes.

export function getElement(id) {
  return document.getElementById(id);
}

/** An unchanged text is not written again, because a screen reader would announce it again. */
export function setText(id, text, className = "") {
  const element = getElement(id);
  if (element.textContent !== text) element.textContent = text;
  element.className = className;
}

/** Update a select from [value, text] pairs in place, so that an open list stays open. */
export function setOptions(id, entries, selectedValue) {
  const select = getElement(id);
  entries.forEach(([value, text], index) => {
    const option = select.options[index] ?? select.appendChild(new Option());
    if (option.value !== value) option.value = value;
    if (option.textContent !== text) option.textContent = text;
  });
  select.length = entries.length;
  if (select.value !== selectedValue) select.value = selectedValue;
}
