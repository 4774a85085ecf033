// Fills the page.

document.title = `${data.title}: estimated timeline`;
for (const id of ["title", "setting", "bound", "caveat"]) byId(id).append(data[id]);
byId("time").append(`Estimated time: ${microseconds(data.time)}.`);
fillLegend();
fillTables();
listen();
chooseAtFirst();
moveTo(0, Infinity);
