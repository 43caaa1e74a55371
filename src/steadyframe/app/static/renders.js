// The list of renders, which every tab shows.

const parts = partsOf(element);
let states = "";

function build(name) {
  const row = parts.row.content.firstElementChild.cloneNode(true), own = partsOf(row);
  say(own.name, name);
  own.download.href = `renders/${encodeURIComponent(name)}`;
  own.toggle.onclick = () => row.dataset.state === "working" ? server.cancel(name) : server.go_on(name);
  own.forget.onclick = () => server.forget(name);
  return row;
}

function show(row, render) {
  const own = partsOf(row), { state } = render, isWorking = state === "working";
  const words = {
    working: render.isStopping ? "Stopping" : showProgress(own.bar, render),
    stopped: "Stopped. The frames so far are kept.",
    failed: "Failed",
    done: render.isThere ? "Done" : "Done, and since moved or deleted",
  };
  row.dataset.state = state;
  say(own.state, words[state]);
  say(own.toggle, { working: "Cancel", failed: "Try again" }[state] ?? "Go on");
  say(own.summary, render.summary);
  say(own.command, render.command);
  showMessages(own, render);
  own.bar.hidden = !isWorking;
  own.forget.hidden = isWorking;
  own.toggle.hidden = state === "done";
  own.download.hidden = !(state === "done" && render.isThere);
}

listen("renders", renders => {
  keepRows(parts.list, renders.map(render => render.name), build).forEach((row, place) => show(row, renders[place]));
  const now = JSON.stringify(renders.map(render => [render.name, render.state]));
  if (now !== states) trigger("change");  // the name of the next output may have changed
  states = now;
});
