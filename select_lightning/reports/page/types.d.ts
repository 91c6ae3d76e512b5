declare const Plotly: any;

interface Mark {
  round: number;
  points: number;
  answers: number;
  mean: number;
  deviation: number | null;
}
interface LabelledPoints {
  xyz: number[][];
  labels: number[];
}

interface Scene {
  format_version: number;
  unit: number;
  classes: string[];
  colours: string[];
  clouds: { title: string; xyz: number[][] }[];
  layers: { title: string; cloud: number; labels: number[]; picks?: LabelledPoints; first_picks?: LabelledPoints }[];
}

/** One row of the report. `comparable` and `gains` have an entry for each row. */
interface Series {
  name: string;
  colour: string;
  ceiling: boolean;
  curve: Mark[];
  scene: Scene | null;
  iou: (number | null)[];
  comparable: boolean[];
  gains: ({ mean: number; margin: number | null; seeds: number } | null)[];
}
