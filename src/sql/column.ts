export interface Column {
  readonly name: string;
  readonly type: string;
}
