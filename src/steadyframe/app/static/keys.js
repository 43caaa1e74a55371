// The list of key frames. Its value maps each frame's number to the path of its painting, or to "".

const parts = partsOf(element);

function change(frame, painting) {
  const { [frame]: _, ...others } = props.value;
  props.value = painting === null ? others : { ...others, [frame]: painting };
  show();
  trigger("change");
}

async function ask(request) {
  const answer = await request;
  say(parts.error, answer.error);
  return answer;
}

function build(frame) {
  const row = parts.row.content.firstElementChild.cloneNode(true), own = partsOf(row);
  say(own.frame, `Frame ${frame}`);
  own.save.onclick = async () => {
    const { url } = await ask(server.save_frame([TAB, Number(frame)]));
    if (url) Object.assign(document.createElement("a"), { href: url, download: "" }).click();
  };
  own.load.onclick = () => own.file.click();
  own.file.onchange = async () => {
    const { path } = await ask(server.keep_painting((await upload(own.file.files[0])).path));
    own.file.value = "";
    if (path) change(frame, path);
  };
  own.remove.onclick = () => {
    parts.mark.focus();
    change(frame, null);
  };
  return row;
}

function show() {
  for (const row of keepRows(parts.list, Object.keys(props.value), build)) {
    say(partsOf(row).painting, props.value[row.dataset.name].split(/[\\/]/).at(-1) || "as it is");
  }
}

parts.mark.onclick = () => announce("mark", frame => change(frame, props.value[frame] ?? ""));
watch("value", show);
show();
