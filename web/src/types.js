// What the node sends, as docs/http.md describes it. Only the type checker reads this file.

/**
 * @typedef {{ max_speed: number, track: number, can_move: boolean, course: number[][] }} Robot
 * @typedef {{ type: "hello", node: string, boot: string, robot: Robot | null }} Hello
 *
 * @typedef {{ x: number, y: number, heading: number, linear: number, angular: number, distance: number }} Odometry
 * @typedef {{ position: number, lost: boolean, left: number, middle: number, right: number }} Line
 * @typedef {{ uptime_ms: number, data: unknown, skipped?: number }} StreamRecord
 * @typedef {{ uptime_ms: number, estop: boolean, streams: Record<string, StreamRecord[]>, events: NodeEvent[] }} News
 * @typedef {News & { type: "tick" }} Tick
 * @typedef {{ all?: string[], newest?: string[] }} Wanted
 *
 * @typedef {{ id?: string, ok: boolean, error?: string }} Reply
 * @typedef {{ name: string, size: number, modified: number }} Recording
 * @typedef {"ok" | "degraded" | "failing"} Status
 */

/**
 * @typedef {object} Health
 * @property {Status} status
 * @property {string[]} reasons
 * @property {string} boot
 * @property {number} uptime_ms
 * @property {Record<string, { state: string, restarts: number, last_panic?: string }>} actors
 * @property {Record<string, { status: Status, detail: string }>} checks
 */

/**
 * @typedef {object} Edge
 * @property {string} from
 * @property {string} to
 * @property {string} overflow
 * @property {number} capacity
 * @property {number} queued
 * @property {number} demand
 * @property {number} delivered
 * @property {number} dropped
 */

/**
 * @typedef {object} Stream
 * @property {string} name
 * @property {string} kind
 * @property {string[]} inputs
 * @property {string[]} branches
 * @property {object[]} steps
 * @property {string[]} sinks
 * @property {number | null} period_ms
 * @property {boolean} ended
 * @property {boolean} paused
 * @property {number} records_in
 * @property {number} records_out
 * @property {number} bytes_in
 * @property {number} bytes_out
 * @property {{ count: number, latest: string[] }} rejected
 * @property {number} dropped
 * @property {number} late
 * @property {number} panics
 * @property {string[]} missing
 */

/**
 * @typedef {object} NodeEvent
 * @property {string} event
 * @property {number} ts
 * @property {string} [id]
 * @property {string} [command]
 * @property {string} [reason]
 * @property {string} [detail]
 * @property {string} [check]
 * @property {string} [actor]
 */

/**
 * @typedef {{ type: "graph", health: Health, edges: Edge[], streams: Stream[] | null }} Graph
 * @typedef {{ hello: Hello, tick: Tick, graph: Graph, reply: Reply & { type: "reply" } }} Messages
 * @typedef {Messages[keyof Messages]} Message
 */

export {};
