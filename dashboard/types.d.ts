// The global types that the dashboard's JSDoc comments refer to. The browser never loads this file.
// `.ci/lint` generates openapi.d.ts from schemas/openapi.json, so tsc checks each API call against its schema.

type Operations = import("./openapi.d.ts").operations;
type Operation = keyof Operations;
type JsonBody<T> = T extends { content: { "application/json": infer Value } } ? Value : {};
type OrEmpty<T> = [NonNullable<T>] extends [never] ? {} : NonNullable<T>;

type ResponseBody<N extends Operation> = JsonBody<Operations[N]["responses"][200]>;
/** The dashboard never passes `fields` to `list_assets`, so every asset that it lists has all its fields. */
type Result<N extends Operation> = N extends "list_assets" ? Paged<Asset> : ResponseBody<N>;
type Arguments<N extends Operation> = Omit<
  OrEmpty<Operations[N]["parameters"]["path"]> &
    OrEmpty<Operations[N]["parameters"]["query"]> &
    JsonBody<OrEmpty<Operations[N]["requestBody"]>>,
  "org" | "project"
>;
type ApiCall = <N extends Operation>(name: N, args: Arguments<N>) => Promise<Result<N>>;
type Paged<T> = { items: T[]; total: number; total_is_lower_bound?: boolean; next_cursor: string | null };

type Asset = Extract<ResponseBody<"list_assets">["items"][number], { status: string }>;
type AssetType = Asset["type"];
type Finding = Result<"list_findings">["items"][number];
type Severity = Finding["severity"];
type Summary = Result<"graph_summary">;
type Run = Result<"list_runs">["items"][number];
type GraphQuery = Pick<Arguments<"query_graph">, "start" | "steps" | "version" | "run" | "include_muted">;
type Step = NonNullable<GraphQuery["steps"]>[number];
type Condition = NonNullable<Step["where"]>[number];

type Child = Node | string | number | false | null | undefined | Child[];
type Props = Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>;
type QueryParams = Record<string, string | number | undefined>;

interface Column<T> {
  title: Child;
  cell: (item: T) => Child;
  /** The header and the cells get these classes. `hide-narrow` hides the column in a narrow card. */
  className?: string;
}

/** A view reads one project's data through this. The dashboard backs it with REST, and the MCP App with tool calls. */
interface DataSource {
  project: string;
  call: ApiCall;
  /** The MCP App leaves this out, because it has no pages to link to. */
  href?: (page: string, query?: QueryParams) => string;
}

/** The router passes this to every page. */
interface PageContext extends Required<DataSource> {
  org: string;
  me: Result<"get_me">;
  query: URLSearchParams;
  /** The router aborts this signal when the user leaves the page. */
  signal: AbortSignal;
  /** Pages use this to hide controls. It is no access check: the server authorises every call. */
  hasPermission: (scope: string) => boolean;
  /** Renders the page again after a change, and shows the message as a toast. */
  refresh: (message: string) => Promise<void>;
}

/**
 * The assets at the centre of the graph, described by the query that selects them. Without `start`, it is the whole
 * project. Links to the graph hold these objects as JSON, so renaming a field breaks saved links.
 */
interface GraphFocus extends GraphQuery {
  label: string;
  type?: AssetType;
  /** The assets are grouped by this field in place of their type's default. */
  by?: string;
}

/** A button in the graph. It stands for one asset, or for `count` assets, and a click moves `focus` to the centre. */
interface GraphNode {
  focus: GraphFocus;
  label?: string;
  count?: number;
  /** The CSS class that colours the node, where it differs from that of its group. */
  tone?: string;
}

/** A titled list of nodes on one side of the graph's centre. */
interface NodeGroup {
  side: "left" | "right";
  title: string;
  tone: string;
  nodes: GraphNode[];
  error?: unknown;
}
