// Uses the pages in the current folder as a reader would. scripts/check-reports makes them and runs this.
const assert = require("node:assert/strict");
const { after, before, test } = require("node:test");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

const SCREENS = { wide: { width: 1400, height: 900 }, narrow: { width: 375, height: 740 } };
const OFFLINE = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

let browser;
before(async () => (browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: OFFLINE })));
after(() => browser.close());

/** Opens a page for `use`, and then checks that it asked for nothing else and raised no complaint. */
async function visit(name, options, use) {
  const page = await browser.newPage(options);
  const url = pathToFileURL(`${name}.html`).href;
  const trouble = [];
  page.on("request", (request) => request.url() === url || trouble.push(request.url()));
  page.on("console", (message) => trouble.push(message.text()));
  page.on("dialog", (dialog) => trouble.push(dialog.message()) && dialog.dismiss());
  await page.goto(url);
  await use(page);
  assert.deepEqual(trouble, []);
  await page.close();
}

const overflow = (locator) => locator.evaluate((element) => element.scrollWidth - element.clientWidth);

for (const [name, cells] of [["small", 10], ["large", 2000]]) {
  for (const [screen, viewport] of Object.entries(SCREENS)) {
    test(`${cells} cells, ${screen}: a click leads from the grid to the finding, and back`, () =>
      visit(name, { viewport }, async (page) => {
        assert.equal(await page.locator(".panel .item").count(), cells);
        assert.match(await page.locator("h1").innerText(), /new failure/);
        assert.equal(await overflow(page.locator("html")), 0);
        await page.screenshot({ path: `${name}-${screen}.png`, fullPage: true });

        const panel = page.locator(".panel:visible");
        assert.equal(await panel.count(), 0);
        await page.locator("#grid a.new").first().click();
        assert.match(await panel.innerText(), /already destroyed[^]*lockrattle replay \S+\.json/);
        assert.equal(await overflow(panel), 0);
        if (name === "small") assert.ok((await panel.locator(".timeline tbody tr").count()) > 3);
        await page.screenshot({ path: `${name}-${screen}-finding.png` });

        await panel.locator(".command").first().click();
        assert.match(await page.evaluate(() => String(getSelection())), /^lockrattle replay \S+\s*$/);
        await panel.getByText("Close").click();
        assert.equal(await panel.count(), 0);
      }));
  }
}

test("the plot has a line for each placement, with a point for each thread count", () =>
  visit("large", { viewport: SCREENS.wide, colorScheme: "dark" }, async (page) => {
    const plot = page.locator(".plots figure").nth(1);
    assert.match(await plot.locator(".legend").innerText(), /any[^]*same-cpu/);
    assert.equal(await plot.locator("g").first().locator("circle").count(), 5);
    await page.screenshot({ path: "large-dark.png", fullPage: true });
  }));

test("a program's output is shown as text", () =>
  visit("hostile", { viewport: SCREENS.wide }, async (page) => {
    await page.locator("#grid a").click();
    const output = await page.locator(".panel pre").innerText();
    assert.ok(output.includes("<img src=x>") && output.includes("</pre><script>alert(1)</script>"), output);
    assert.equal(await page.locator("img, script").count(), 0);
    await page.screenshot({ path: "hostile.png" });
  }));
