import { codeOf, FatalError } from "./errors.ts";

/** Loads a package that the embedded install leaves out, and says how to add it if it is not there. */
export async function optional<T>(purpose: string, packages: string, load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (error) {
    if (!/^(ERR_)?MODULE_NOT_FOUND$/.test(codeOf(error) ?? "")) throw error;
    const message = `${purpose} needs packages that Daybook does not install by itself.`;
    throw new FatalError(
      { code: "missing_package", message, hint: `Add them beside Daybook: npm install ${packages}` },
      2,
    );
  }
}
