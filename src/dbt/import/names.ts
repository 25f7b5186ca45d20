const MAX_LENGTH = 48;

/** The nearest name that a step may have. */
function allowed(name: string): string {
  const plain = name.normalize("NFD").replace(/\p{M}/gu, "").replace(/\W+/g, "_").replace(/^_+/, "");
  return (/^[A-Za-z]/.test(plain) ? plain : `t_${plain}`).slice(0, MAX_LENGTH);
}

/** Gives out names that differ in more than letter case. */
export class Names {
  private readonly taken: Set<string>;

  constructor(reserved: readonly string[] = []) {
    this.taken = new Set(reserved);
  }

  /** Takes the name, if it is free and needs no change. */
  takeExactly(name: string): string | undefined {
    return allowed(name) === name && !this.taken.has(name.toLowerCase()) ? this.take(name) : undefined;
  }

  /** Takes the first of these that is free, or else the last with a number. */
  take(...wishes: [string, ...string[]]): string {
    const isFree = (name: string): boolean => !this.taken.has(name.toLowerCase());
    let name = wishes.map(allowed).find(isFree);
    for (let number = 2; name === undefined; number++)
      name = [`${allowed(wishes.at(-1) ?? "").slice(0, MAX_LENGTH - `_${number}`.length)}_${number}`].find(isFree);
    this.taken.add(name.toLowerCase());
    return name;
  }
}
