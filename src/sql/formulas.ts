/** Text that a spreadsheet would take for a formula. The pattern means the same to JavaScript and to SQL. */
export const FORMULA_START: string = "^( *[=+@-]|[\\t\\r])";
