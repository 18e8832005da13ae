// Makes an element like a newer copy of itself, and touches only what differs. What is not touched
// keeps its focus, its selection and its scroll position.
function morph(old, fresh) {
  const kindOf = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const isLeftAlone = (node) => node.nodeName === "NOSCRIPT" || node.hasAttribute("data-keep");

  function copyAttributes(to, from) {
    // Whether a part is open is the reader's choice.
    const names = new Set([...to.getAttributeNames(), ...from.getAttributeNames()]);
    names.delete("open");
    for (const name of names) {
      const value = from.getAttribute(name);
      if (value === null) to.removeAttribute(name);
      else if (value !== to.getAttribute(name)) to.setAttribute(name, value);
    }
  }

  // Each new child's old one: that with its id, or else one with the same text, or else the next of its kind.
  function partners(olds, news) {
    const exactly = (node) => (node.id ? kindOf(node) : `${kindOf(node)} ${node.textContent}`);
    const [found, taken] = [new Map(), new Set()];
    for (const keyOf of [exactly, kindOf]) {
      const free = new Map();
      for (const node of olds.filter((each) => !taken.has(each)).reverse()) {
        const key = keyOf(node);
        if (!free.has(key)) free.set(key, []);
        free.get(key).push(node);
      }
      for (const node of news.filter((each) => !found.has(each))) {
        const partner = free.get(keyOf(node))?.pop();
        if (partner) {
          found.set(node, partner);
          taken.add(partner);
        }
      }
    }
    return [found, taken];
  }

  function morphChildren(parent, source) {
    const [olds, news] = [[...parent.childNodes], [...source.childNodes]];
    const [found, taken] = partners(olds, news);
    for (const node of olds) if (!taken.has(node)) node.remove();
    // Moving an element would reset it, so text gives way to elements.
    const wanted = news.map((node) => found.get(node) ?? document.importNode(node, true));
    let next = parent.firstElementChild;
    for (const node of wanted.filter((each) => each.nodeType === Node.ELEMENT_NODE)) {
      if (node === next) next = next.nextElementSibling;
      else parent.insertBefore(node, next);
    }
    let after = null;
    for (const node of wanted.reverse()) {
      const isInPlace = node.parentNode === parent && node.nextSibling === after;
      if (node.nodeType !== Node.ELEMENT_NODE && !isInPlace) parent.insertBefore(node, after);
      after = node;
    }
    for (const [node, partner] of found) morph(partner, node);
  }

  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else if (!isLeftAlone(old) && !old.isEqualNode(fresh)) {
    copyAttributes(old, fresh);
    morphChildren(old, fresh);
  }
}
