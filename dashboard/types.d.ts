// `.ci/dashboard` makes openapi.d.ts from schemas/openapi.json, so each call is checked against the server's schemas.

type Operations = import("./openapi.d.ts").operations;
type Operation = keyof Operations;
type Json<T> = T extends { content: { "application/json": infer Value } } ? Value : {};
type Given<T> = [NonNullable<T>] extends [never] ? {} : NonNullable<T>;

type Answer<N extends Operation> = Json<Operations[N]["responses"][200]>;
/** The dashboard never gives `fields`, so the assets that it lists are whole. */
type Result<N extends Operation> = N extends "list_assets" ? Paged<Asset> : Answer<N>;
type Arguments<N extends Operation> = Omit<
  Given<Operations[N]["parameters"]["path"]> &
    Given<Operations[N]["parameters"]["query"]> &
    Json<Given<Operations[N]["requestBody"]>>,
  "org" | "project"
>;
type Call = <N extends Operation>(name: N, given: Arguments<N>) => Promise<Result<N>>;
type Paged<T> = { items: T[]; total: number; total_is_lower_bound?: boolean; next_cursor: string | null };

type Asset = Extract<Answer<"list_assets">["items"][number], { status: string }>;
type AssetType = Asset["type"];
type Finding = Result<"list_findings">["items"][number];
type Severity = Finding["severity"];
type Summary = Result<"graph_summary">;
type Run = Result<"list_runs">["items"][number];
type Walk = Pick<Arguments<"query_graph">, "start" | "steps" | "version" | "run" | "include_muted">;
type Step = NonNullable<Walk["steps"]>[number];
type Condition = NonNullable<Step["where"]>[number];

type Child = Node | string | number | false | null | undefined | Child[];
type Props = Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>;
type Query = Record<string, string | number | undefined>;

interface Column<T> {
  title: Child;
  cell: (item: T) => Child;
  /** Classes of its cells. `minor` is left out where there is little room. */
  kind?: string;
}

/** Where a view gets one project's data: REST in the dashboard, and the host in an MCP App. */
interface Source {
  project: string;
  call: Call;
  /** Absent where there are no pages to go to. */
  href?: (page: string, query?: Query) => string;
}

/** What a page of the dashboard is given. */
interface Context extends Required<Source> {
  org: string;
  me: Result<"get_me">;
  query: URLSearchParams;
  /** Aborted when the page is left. */
  signal: AbortSignal;
  /** Whether to offer what needs this scope. The server decides all the same. */
  may: (scope: string) => boolean;
  /** Shows the page anew, and says what was done. */
  done: (message: string) => Promise<void>;
}

/** What stands in the middle of the graph: the assets at the end of a walk, or without `start` the whole project. */
interface Focus extends Walk {
  label: string;
  type?: AssetType;
  /** The field by which it is split first. */
  by?: string;
}

/** An asset, or a group with a count. */
interface Twig {
  focus: Focus;
  label?: string;
  count?: number;
  tone?: string;
}

interface Lane {
  side: "left" | "right";
  title: string;
  tone: string;
  twigs: Twig[];
  error?: unknown;
}
