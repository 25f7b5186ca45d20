// One version of a table, as its metadata file has it.

import { inParallel } from "../../collections.ts";
import { failure } from "../../errors.ts";
import { type LakeFile, type Manifest, readManifest, readManifestList } from "./iceberg/manifests.ts";
import { currentSchemaOf, currentSnapshotOf, type Metadata, parseMetadata, type Snapshot } from "./iceberg/metadata.ts";
import { type Layout, layoutIn } from "./layout.ts";
import { AT_ONCE, readLakeFile } from "./storage.ts";

export class StoredTable {
  /** Of its metadata file. */
  readonly location: string;
  readonly metadata: Metadata;
  readonly layout: Layout;
  private loaded: readonly Manifest[] | undefined;
  /** Those of an earlier version, most of which this one will have too. */
  private earlier: readonly Manifest[];

  constructor(
    location: string,
    metadata: Metadata,
    known: { own?: readonly Manifest[]; earlier?: StoredTable | undefined },
  ) {
    this.location = location;
    this.metadata = metadata;
    this.layout = layoutIn(metadata);
    this.loaded = known.own;
    this.earlier = known.earlier?.loaded ?? known.earlier?.earlier ?? [];
  }

  static async read(location: string, earlier: StoredTable | undefined): Promise<StoredTable> {
    return new StoredTable(location, parseMetadata(await readLakeFile(location), location), { earlier });
  }

  async manifests(): Promise<readonly Manifest[]> {
    if (this.loaded !== undefined) return this.loaded;
    this.refuseUnreadable();
    this.loaded = await this.manifestsOf(currentSnapshotOf(this.metadata));
    this.earlier = [];
    return this.loaded;
  }

  async files(): Promise<LakeFile[]> {
    return (await this.manifests()).flatMap(({ files }) => files);
  }

  async manifestsOf(snapshot: Snapshot | undefined): Promise<Manifest[]> {
    if (snapshot === undefined) return [];
    const list = readManifestList(await readLakeFile(snapshot["manifest-list"]), snapshot["manifest-list"]);
    const known = new Map((this.loaded ?? this.earlier).map((each) => [each.listed.manifest_path, each]));
    await inParallel(list, AT_ONCE, async (listed) => {
      const path = listed.manifest_path;
      if (!known.has(path)) known.set(path, readManifest(await readLakeFile(path), listed));
    });
    return list.map((listed) => known.get(listed.manifest_path) as Manifest);
  }

  private refuseUnreadable(): void {
    const { metadata } = this;
    const reason =
      metadata["format-version"] > 2 || currentSchemaOf(metadata) === undefined
        ? `is of Iceberg's format ${metadata["format-version"]}`
        : metadata.properties?.["schema.name-mapping.default"] && "has files that were added without field ids";
    if (reason)
      throw failure(
        "bad_lake",
        `The table at ${metadata.location} ${reason}, so Daybook cannot read it.`,
        "Copy it into a new table of format 2.",
      );
  }
}
