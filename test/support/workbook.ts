import { zipOf } from "./zip.ts";

export const textCell = (text) => `<x:c t="inlineStr"><x:is><x:t>${text}</x:t></x:is></x:c>`;

/** A workbook as libraries write it: prefixed tags, inline strings and no cell references. */
export function workbookWith(cellsByRow, parts = {}) {
  const relations = (...list) =>
    `<Relationships>${list.map(([type, to]) => `<Relationship Id="${type}" Type="http://x/${type}" Target="${to}"/>`).join("")}</Relationships>`;
  const rows = cellsByRow.map((row) => `<x:row>${row}</x:row>`).join("");
  return zipOf({
    "[Content_Types].xml": "<Types/>",
    "_rels/.rels": relations(["officeDocument", "xl/workbook.xml"]),
    "xl/workbook.xml": '<x:workbook><x:sheets><x:sheet name="S" r:id="worksheet"/></x:sheets></x:workbook>',
    "xl/_rels/workbook.xml.rels": relations(
      ["worksheet", "/xl/s.xml"],
      ["styles", "styles.xml"],
      ["sharedStrings", "texts.xml"],
    ),
    "xl/styles.xml":
      '<styleSheet><cellStyleXfs><xf numFmtId="14"/></cellStyleXfs><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>',
    "xl/texts.xml": "<sst><si><r><t>東</t></r><r><t>京_x000D_!</t></r><rPh><t>トウキョウ</t></rPh></si></sst>",
    "xl/s.xml": `<x:worksheet><x:sheetData>${rows}</x:sheetData></x:worksheet>`,
    ...parts,
  });
}

/** A workbook of texts, from each sheet's rows by its name. */
export function sheetsWith(sheets) {
  const each = (write) => Object.keys(sheets).map(write).join("");
  const xmlOf = (rows) =>
    `<x:worksheet><x:sheetData>${rows.map((row) => `<x:row>${row.map(textCell).join("")}</x:row>`).join("")}</x:sheetData></x:worksheet>`;
  return workbookWith([], {
    "xl/workbook.xml": `<workbook><sheets>${each((name, at) => `<sheet name="${name}" r:id="s${at}"/>`)}</sheets></workbook>`,
    "xl/_rels/workbook.xml.rels": `<Relationships>${each((_, at) => `<Relationship Id="s${at}" Type="http://x/worksheet" Target="s${at}.xml"/>`)}</Relationships>`,
    ...Object.fromEntries(Object.values(sheets).map((rows, at) => [`xl/s${at}.xml`, xmlOf(rows)])),
  });
}
