// The same files and commands as made ../format-1.
export { default } from "../format-1/history.mjs";
